"""What the meter reads in requests and replies. The names are those of the openai SDK's types."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from models.results import Usage
from models.settings import Model
from worker.llm.client import CHAT, EMBEDDINGS, Api, usage_in

_RESPONSES = Api("output", "a response", ())  # A backend may try this one, and fall back to chat.
APIS = {"chat/completions": CHAT, "responses": _RESPONSES, "embeddings": EMBEDDINGS}
_CAPS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_MOST_TOKENS = 10**9
UNKNOWN = Usage(1, None, None, None, None)


@dataclass(slots=True)
class Request:
    route: str
    body: dict[str, Any]
    hides_usage: bool = False  # The meter asked for a stream's usage, and the caller did not.

    @classmethod
    def parse(cls, route: str, content: bytes) -> "Request":
        """Raises ValueError, with the cause."""
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise ValueError("the body is not a JSON object")
        model = body.get("model")
        if not (isinstance(model, str) and model.isprintable() and 0 < len(model) <= 200):
            raise ValueError("the body names no model")
        if body.get("background"):
            raise ValueError("a background response tells no usage, so it cannot be metered")
        options = body.get("stream_options") or {}
        is_streamed_chat = APIS[route] is CHAT and body.get("stream") and isinstance(options, dict)
        return cls(route, body, bool(is_streamed_chat and not options.get("include_usage")))

    @property
    def sent(self) -> dict[str, Any]:
        if not self.hides_usage:
            return self.body
        options = self.body.get("stream_options") or {}
        return self.body | {"stream_options": options | {"include_usage": True}}

    def output_cap(self, usual: int) -> int:
        """`usual` stands in where the request sets no cap."""
        if APIS[self.route] is EMBEDDINGS:
            return 0
        cap = next(filter(None, (_count(self.body.get(name)) for name in _CAPS)), usual)
        return cap * (_count(self.body.get("n")) or 1)


def parsed(text: str) -> dict[str, Any]:
    """A reply, or the data of a stream's event. Empty unless it is a JSON object."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(found, dict):
        return {}
    return found["response"] if isinstance(found.get("response"), dict) else found


def usage_of(reply: Mapping[str, Any], api: Api, model: Model, latency_ms: float) -> Usage:
    try:
        counts = dict(reply.get("usage") or {})
        if api is EMBEDDINGS:
            tokens = counts.get("prompt_tokens") or counts.get("total_tokens")
            counts = counts | {"prompt_tokens": tokens, "completion_tokens": 0}
        elif api is _RESPONSES:
            names = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
            names["input_tokens_details"] = "prompt_tokens_details"
            counts = {names.get(name, name): value for name, value in counts.items()}
        usage = usage_in({**reply, "usage": counts}, model, latency_ms)
        is_sane = all(
            0 <= (each or 0) <= _MOST_TOKENS
            for each in (usage.input_tokens, usage.output_tokens, usage.cost_usd)
        )
    except (ValueError, TypeError, AttributeError, OverflowError):
        return UNKNOWN
    return usage if is_sane else UNKNOWN


def _count(value: object) -> int:
    return int(min(value, _MOST_TOKENS)) if isinstance(value, int | float) and value > 0 else 0
