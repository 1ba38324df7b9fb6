"""A library's chat requests: fitted to what the model takes, and only finished replies go back."""

import re
from types import SimpleNamespace
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from worker.llm.client import NORMAL_ENDING
from worker.llm.dialect import CAP_NAMES
from worker.memory.library_models.options import ModelOptions

# A library sends these whatever the model. Each has the names by which a provider may refuse it.
_OPTIONAL = {
    "temperature": r"\btemperature\b",
    "top_p": r"\btop_?p\b",
    "response_format": r"\b(response_format|json_object|json_schema)\b",
    **dict.fromkeys(CAP_NAMES, r"\bmax_?(completion_|output_?)?tokens\b"),
}


class Unfinished(Exception):
    """A reply that ended in any way but the normal one."""


class Chat:
    """Stands in for a library's client. What it learns lasts for one shard, so no other sweep sees it."""

    def __init__(
        self, library: str, client: openai.OpenAI, options: ModelOptions, notes: set[str], warnings: set[str]
    ) -> None:
        self._library = library
        self._client, self._options, self._notes, self._warnings = client, options, notes, warnings
        self._refused: set[str] = set()
        self._served: set[str] = set()
        self.chat = SimpleNamespace(completions=self)

    def create(self, **request: Any) -> ChatCompletion:
        if effort := self._options.reasoning_effort:  # A library may drop it, or not know of it.
            request["reasoning_effort"] = effort
        reply = self._send(request)
        capped = any(cap in request and cap not in self._refused for cap in CAP_NAMES)
        if _ending(reply) == "length" and capped:
            self._notes.add(
                f"{self._library}'s cap on output cut off some replies, "
                "which were asked for again without it."
            )
            reply = self._send(_without(request, set(CAP_NAMES)))
        if not NORMAL_ENDING.fullmatch(ending := _ending(reply)):
            raise Unfinished(ending)
        return reply

    def _send(self, request: dict[str, Any]) -> ChatCompletion:
        refused = set(self._refused)
        while True:
            sent = _without(request, refused)
            try:
                reply: ChatCompletion = self._client.chat.completions.create(**sent)
                break
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not (named := _named_in(error) & sent.keys()):
                    raise
                refused |= named
        self._refused = refused  # Only now is it known that these were the cause.
        self._notes.update(f"{self._library}'s model refused {name}, so it was left out." for name in refused)
        self._note_served(reply.model)
        return reply

    def _note_served(self, model: str | None) -> None:
        if model and model not in self._served:
            self._served.add(model)
            if len(self._served) == 2:
                self._warnings.add(
                    f"{self._library}'s replies came from two models, {' and '.join(sorted(self._served))}."
                )


def _without(request: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name not in names}


def _ending(reply: ChatCompletion) -> str:
    return (reply.choices[0].finish_reason or "").lower()


def _named_in(error: openai.APIStatusError) -> set[str]:
    """The parameters that an error blames. The rest of its body may quote the model's own text."""
    body = error.body
    complaint = (
        f"{error.param} {body['message']}" if isinstance(body, dict) and "message" in body else str(body)
    )
    return {name for name, pattern in _OPTIONAL.items() if re.search(pattern, complaint, re.IGNORECASE)}
