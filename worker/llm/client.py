"""One request to an OpenAI-compatible endpoint, in the dialect that the endpoint turns out to speak."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal

import httpx2

from models.results import Usage
from models.settings import Model
from worker.faults import Adapted, Blocked, Fault, Refusal, Transient, classify, redact
from worker.llm.cost import cost

_REASONING_ROOM = 4  # A model that wants max_completion_tokens spends most of them on thinking.
_CAP_NAMES = ("max_tokens", "max_completion_tokens")
_STATUS_OF_CODE = {
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
    "invalid_api_key": 401,
    "model_not_found": 404,
    "context_length_exceeded": 400,
    "content_filter": 400,
}
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Request:
    model: Model
    messages: list[dict[str, str]]
    schema: dict[str, Any] | None
    output_cap: int  # Unless the model's params set one.
    cap_factor: int = 1


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    truncated: bool
    usage: Usage


@dataclass(frozen=True, slots=True)
class Dialect:
    cap_name: str = "max_tokens"
    temperature: bool = True
    system_role: bool = True
    json_mode: Literal["json_schema", "json_object", "text"] = "json_schema"

    def after(self, complaint: str, body: Mapping[str, Any]) -> "Dialect":
        """The dialect that heeds a 400."""
        if "max_tokens" in body and "max_completion_tokens" in complaint and "support" in complaint:
            return replace(self, cap_name="max_completion_tokens")
        if "temperature" in body and "temperature" in complaint:
            return replace(self, temperature=False)
        if "response_format" in body and re.search("json_schema|json_object|response_format", complaint):
            return replace(self, json_mode="json_object" if self.json_mode == "json_schema" else "text")
        if body["messages"][0]["role"] == "system" and re.search(
            r"\bsystem\b|developer instruction", complaint
        ):
            return replace(self, system_role=False)
        return self


class Endpoint:
    """A model at an address, with a key. What it learns of the dialect lasts as long as the process."""

    deterministic = False

    def __init__(self, http: httpx2.AsyncClient, base_url: str, key: str | None) -> None:
        import openai

        self.key = key
        self.dialect = Dialect()
        self.tokens_per_char = 0.25
        self.http, self.address, self.url = http, base_url, f"{base_url}/chat/completions"
        self.facts: dict[str, str] = {}  # What decides its replies, as far as that is known.
        self._sdk = openai.AsyncOpenAI(
            base_url=base_url, api_key=key or "none", max_retries=0, http_client=http
        )

    def output_cap(self, request: Request) -> int:
        params = request.model.params
        room = _REASONING_ROOM if self.dialect.cap_name == "max_completion_tokens" else 1
        chosen = next((cap for name in _CAP_NAMES if isinstance(cap := params.get(name), int)), None)
        return (chosen or request.output_cap * room) * request.cap_factor

    def body(self, request: Request) -> dict[str, Any]:
        dialect, messages = self.dialect, request.messages
        params = {name: value for name, value in request.model.params.items() if name not in _CAP_NAMES}
        cap_name = next((name for name in _CAP_NAMES[1:] if name in request.model.params), dialect.cap_name)
        body = {"model": request.model.name, "temperature": 0, **params, cap_name: self.output_cap(request)}
        if not dialect.temperature:
            del body["temperature"]
        if request.schema and dialect.json_mode == "json_schema":
            shape = {"name": request.schema["title"], "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        elif request.schema:
            demand = f"\n\nReply with only a JSON object that fits this schema: {json.dumps(request.schema)}"
            messages = [*messages[:-1], {"role": "user", "content": messages[-1]["content"] + demand}]
            if dialect.json_mode == "json_object":
                body["response_format"] = {"type": "json_object"}
        if not dialect.system_role:
            messages = [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]
        return body | {
            "messages": [message | {"content": _sendable(message["content"])} for message in messages]
        }

    async def send(
        self, who: str, request: Request, body: dict[str, Any], headers: dict[str, str]
    ) -> Completion:
        """Raises a Fault for anything but a completion. The reply's headers go into `headers` either way."""
        return await self.post(self.url, who, request, body, headers)

    def as_openai(self, reply: dict[str, Any]) -> dict[str, Any]:
        return reply

    async def post(
        self, url: str, who: str, request: Request, body: dict[str, Any], headers: dict[str, str]
    ) -> Completion:
        def refused(status: int, text: str) -> Fault:
            return self._refused(who, request, body, status, headers, text)

        timeout = request.model.access.timeout
        reply, latency_ms = await self.exchange(url, who, body, headers, timeout, refused, "choices")
        try:
            return self._completion(who, request, self.as_openai(reply), latency_ms)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _unreadable(who, "choices") from None

    async def exchange(
        self,
        url: str,
        who: str,
        body: dict[str, Any],
        headers: dict[str, str],
        timeout: float,
        refused: Callable[[int, str], Fault],
        result: Literal["choices", "data"],
    ) -> tuple[dict[str, Any], float]:
        """The reply, redacted, and its latency. `result` is the field that an error lacks."""
        import openai

        started = time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                response = await self._sdk.post(
                    url, cast_to=httpx2.Response, body=body, options={"timeout": timeout}
                )
        except openai.APIStatusError as error:
            response = error.response
        except (TimeoutError, openai.APITimeoutError) as error:
            raise self._lost(who, error, f"no reply within {timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise self._lost(who, error, "the connection was dropped") from None
        latency_ms = (time.perf_counter() - started) * 1000
        headers.update(response.headers.items())
        text = redact(response.text, self.key)
        if not response.is_success:
            raise _placed(refused(response.status_code, text), response.status_code)
        try:
            reply = json.loads(text)
            if not reply.get(result) and reply.get("error"):
                code = str(reply["error"].get("code") if isinstance(reply["error"], dict) else "")
                status = int(code) if code.isdecimal() else _STATUS_OF_CODE.get(code, 500)
                raise _placed(refused(status, text), status)
        except (ValueError, AttributeError):
            raise _unreadable(who, result) from None
        return reply, latency_ms

    def _completion(self, who: str, request: Request, reply: dict[str, Any], latency_ms: float) -> Completion:
        counts = reply.get("usage") or {}
        usage = Usage(1, None, None, None, latency_ms)
        if counts.get("prompt_tokens") and counts.get("completion_tokens") is not None:
            inputs, outputs = int(counts["prompt_tokens"]), int(counts["completion_tokens"])
            cached = int((counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
            usage = Usage(1, inputs, outputs, cost(request.model.price, inputs, outputs, cached), latency_ms)
            self.tokens_per_char += 0.1 * (inputs / max(1, size(request)) - self.tokens_per_char)
        choice = reply["choices"][0]
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        fault: Fault | None = None
        if message.get("refusal") or ending == "content_filter":
            fault = Refusal(
                f"{who}: " + ("it refused" if message.get("refusal") else "stopped by a content filter")
            )
        elif ending == "error" or choice.get("error"):
            fault = Transient(f"{who}: the reply broke off with an error", "ended")
        if fault:
            fault.usage = usage
            raise fault
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        # Thinking is no part of the reply, and its opening tag may have been in the template.
        text = content.rpartition("</think>")[2].strip()
        return Completion("" if text.startswith("<think>") else text, ending == "length", usage)

    def _refused(
        self,
        who: str,
        request: Request,
        body: dict[str, Any],
        status: int,
        headers: dict[str, str],
        text: str,
    ) -> Fault:
        fault = classify(who, status, headers, text)
        if status in (400, 422) and f"HTTP {status}" in str(fault) and not isinstance(fault, Blocked):
            if self.body(request) == body:  # Otherwise another call has learned something since.
                self.dialect = self.dialect.after(text.lower(), body)
            if self.body(request) != body:
                return Adapted(str(fault))
        return fault

    def _lost(self, who: str, error: BaseException, cause: str) -> Fault:
        link: BaseException | None = error
        while link is not None:
            if type(link).__name__.startswith(("ClientConnector", "ConnectionTimeout")):
                return Transient(f"{who}: cannot connect to {self.address}", "unsent")
            link = link.__cause__
        return _unbilled(Transient(f"{who}: {cause}", "unknown", timeout=cause.startswith("no reply")))


def size(request: Request) -> int:
    return sum(len(message["content"]) for message in request.messages)


def load_sdk() -> None:
    """It takes as long as all else that a worker imports, so a worker starts on its shards without it."""
    import_module("openai")


def http_client() -> httpx2.AsyncClient:
    import openai

    # The limiter bounds calls in flight; a bound here would count waiting as the model's latency.
    # To aiohttp, 0 means no bound, and None means 100.
    return openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=4))


def _placed(fault: Fault, status: int) -> Fault:
    if status in (404, 405) and not isinstance(fault, Blocked):
        return Blocked(f"{fault}; check model and base_url")
    return _unbilled(fault) if isinstance(fault, Transient) and fault.fate == "unknown" else fault


def _unreadable(who: str, result: str) -> Fault:
    wanted = "a chat completion" if result == "choices" else "a list of embeddings"
    return _unbilled(Transient(f"{who}: the reply is not {wanted}", "unknown"))


def _unbilled(fault: Fault) -> Fault:
    """The provider may have done the work, and has not said what it charged."""
    fault.usage = Usage(1, None, None, None, None)
    return fault


def _sendable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
