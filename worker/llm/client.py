"""One request to an OpenAI-compatible endpoint, and what its reply says."""

import asyncio
import json
import re
import ssl
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import httpx2

from models.results import Usage
from models.settings import Model, RateLimits
from worker.calls.http_errors import certificate_fault, classify
from worker.calls.limit_headers import KINDS, count_in
from worker.faults import Blocked, Fault, Refusal, Transient
from worker.llm import dialect, first_token
from worker.llm.cost import Tokens, cost
from worker.llm.dialect import Request
from worker.llm.reply_text import without_thinking
from worker.redaction import redact, redact_reply

NORMAL_ENDING = re.compile(r"|stop(_sequence)?|eos(_token)?|end(_turn)?|completed?")
_FILTERED_ENDING = re.compile(r"filter|safety|refus|sensitive|prohibited|guardrail")
_NO_UPSTREAM_MS = 5000  # A gateway that says 502 this soon found no model behind it.
_STATUS_OF_CODE = {
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
    "invalid_api_key": 401,
    "model_not_found": 404,
    "context_length_exceeded": 400,
    "content_filter": 400,
}


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    usage: Usage
    unfinished: str | None = None  # How it ended, unless in the normal way. "length" is the output cap.
    first_tokens: Mapping[str, float] | None = None  # Their probabilities, if the request had options.


@dataclass(frozen=True, slots=True)
class Api:
    """What differs between asking for a chat completion and for embeddings."""

    result: str  # The field that a reply has and an error lacks.
    description: str
    wrong_address: tuple[int, ...]  # The statuses which mean that nothing of the kind is served there.
    size_advice: str | None = None


CHAT = Api("choices", "a chat completion", (404, 405))
_EMBEDDER_ADVICE = "check the embedder's context_length and tpm"
EMBEDDINGS = Api("data", "a list of embeddings", (404, 405, 501), _EMBEDDER_ADVICE)


class Endpoint:
    """A model at an address, with a key."""

    deterministic = False

    def __init__(self, http: httpx2.AsyncClient, base_url: str, key: str | None) -> None:
        import openai

        self.key, self.http, self.address = key, http, base_url
        self.url = self.route("chat/completions")
        self.tokens_per_char = 0.25
        self.facts: dict[str, str] = {}  # What decides its replies, as far as that is known.
        self.refused: dict[Hashable, set[str]] = defaultdict(set)  # Parts of requests, by who sent them.
        self.limits = RateLimits()  # As last stored.
        root, _, azure_version = base_url.partition("?")
        # The SDK gives the headers and the HTTP client. Its own `post` adds only retries, which memsweep
        # does itself, and took an eighth of a worker's time.
        sdk = openai.AsyncOpenAI(base_url=root, api_key=key or "none", http_client=http)
        headers = {**sdk.auth_headers, **sdk.default_headers}
        self._headers = httpx2.Headers(
            {name: value for name, value in headers.items() if isinstance(value, str)}
        )
        # Azure's versioned routes take the key in a header that a redirect would pass on to any host.
        self._follows_redirects = not (key and azure_version)
        if key and azure_version:
            self._headers["api-key"] = key

    def route(self, path: str) -> str:
        root, mark, query = self.address.partition("?")
        return f"{root}/{path}{mark}{query}"

    def body(self, request: Request) -> dict[str, Any]:
        return dialect.body(request)

    async def send(
        self, who: str, request: Request, body: dict[str, Any], headers: dict[str, str]
    ) -> Completion:
        """Raises a Fault for anything but a completion. The reply's headers go into `headers` either way."""
        timeout = request.model.access.timeout
        reply, latency_ms = await self.exchange(CHAT, self.url, who, body, headers, timeout)
        try:
            return self._completion(who, request, self.as_openai(reply), latency_ms)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _unreadable(who, CHAT) from None

    def as_openai(self, reply: dict[str, Any]) -> dict[str, Any]:
        return reply

    async def exchange(
        self, api: Api, url: str, who: str, body: dict[str, Any], headers: dict[str, str], timeout: float
    ) -> tuple[dict[str, Any], float]:
        """The reply, redacted, and its latency."""
        content, started = json.dumps(body, separators=(",", ":")), time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                response = await self.http.post(
                    url,
                    content=content,
                    headers=self._headers,
                    timeout=timeout,
                    follow_redirects=self._follows_redirects,
                )
        except (TimeoutError, httpx2.TimeoutException) as error:
            raise self._no_reply(who, error, f"no reply within {timeout:g} s", timeout=True) from None
        except (httpx2.RequestError, ssl.SSLError) as error:
            raise self._no_reply(who, error, "the connection was dropped", timeout=False) from None
        latency_ms = (time.perf_counter() - started) * 1000
        headers.update(response.headers.items())
        if not response.is_success:
            raise self._rejection(api, who, response.status_code, response, latency_ms)
        try:
            reply = json.loads(redact_reply(response.text, self.key))
            if status := status_in(reply, api):
                raise self._rejection(api, who, status, response, latency_ms)
        except (ValueError, AttributeError):
            raise _unreadable(who, api) from None
        return reply, latency_ms

    def _completion(self, who: str, request: Request, reply: dict[str, Any], latency_ms: float) -> Completion:
        usage = usage_in(reply, request.model, latency_ms)
        if usage.input_tokens:
            self.tokens_per_char += 0.1 * (usage.input_tokens / max(1, request.size) - self.tokens_per_char)
        choice = reply["choices"][0]
        message, ending = choice.get("message") or {}, str(choice.get("finish_reason") or "").lower()
        fault: Fault | None = None
        if message.get("refusal"):
            fault = Refusal(f"{who}: it refused")
        elif _FILTERED_ENDING.search(ending):
            fault = Refusal(f"{who}: stopped by a content filter")
        elif ending == "error" or choice.get("error"):
            fault = Transient(f"{who}: the reply broke off with an error", "ended")
        if fault:
            fault.usage = usage
            raise fault
        content = message.get("content") or ""
        if isinstance(content, list):
            texts = (part for part in content if part.get("type", "text").endswith("text"))
            content = "".join(part.get("text", "") for part in texts if not part.get("thought"))
        if "max_" in ending or usage.output_tokens == request.cap:  # Some servers call that a normal stop.
            ending = "length"
        unfinished = None if NORMAL_ENDING.fullmatch(ending) else _printable(ending)
        tokens = first_token.probabilities(choice.get("logprobs")) if request.options else None
        return Completion(without_thinking(content), usage, unfinished, tokens)

    def _rejection(
        self, api: Api, who: str, status: int, response: httpx2.Response, latency_ms: float
    ) -> Fault:
        fault = classify(who, status, response.headers, redact(response.text, self.key), api.size_advice)
        if status in api.wrong_address and not isinstance(fault, Blocked):
            return Blocked(f"{fault}; check model and base_url")
        is_unserved = status == 502 and latency_ms < _NO_UPSTREAM_MS
        may_be_billed = isinstance(fault, Transient) and fault.fate == "unknown" and not is_unserved
        return _of_unknown_cost(fault) if may_be_billed else fault

    def _no_reply(self, who: str, error: BaseException, cause: str, *, timeout: bool) -> Fault:
        from aiohttp import ClientConnectorError, ConnectionTimeoutError

        if untrusted := certificate_fault(who, error):
            return untrusted
        link: BaseException | None = error
        while link is not None:
            if isinstance(link, ClientConnectorError | ConnectionTimeoutError):
                return Transient(f"{who}: cannot connect to {self.address}", "unsent")
            link = link.__cause__
        return _of_unknown_cost(Transient(f"{who}: {cause}", "unknown", timeout))


def status_in(reply: Mapping[str, Any], api: Api) -> int | None:
    """Of an error that came with HTTP 200."""
    if reply.get(api.result) or not reply.get("error"):
        return None
    code = str(reply["error"].get("code") if isinstance(reply["error"], dict) else "")
    return int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_CODE.get(code, 500)


def usage_in(reply: Mapping[str, Any], model: Model, latency_ms: float) -> Usage:
    """What the provider bills for a reply, and the model that gave it."""
    name = reply.get("model")
    served = (_printable(name),) if name and isinstance(name, str) and not model.is_local else ()
    counts = reply.get("usage") or {}
    inputs, outputs, total = (counts.get(f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    if not inputs or (outputs is None and total is None):
        return Usage(1, None, None, None, latency_ms, served)
    details = counts.get("prompt_tokens_details") or {}
    # Some providers bill thinking as output, and count it in the total alone.
    inputs, outputs = int(inputs), max(int(outputs or 0), int(total or 0) - int(inputs))
    read = min(inputs, int(details.get("cached_tokens") or 0))
    written = min(inputs - read, int(details.get("cache_write_tokens") or 0))
    tokens = Tokens(inputs, outputs, read, written)
    billed = cost(model, tokens, served[0] if served else None, reply.get("service_tier"))
    # OpenRouter's price depends on where it sent the call, and it says what it charged.
    if model.listed and model.listed.provider == "openrouter" and not counts.get("is_byok"):
        billed = counts.get("cost", billed)
    return Usage(1, inputs, outputs, billed, latency_ms, served)


def limits_in(headers: Mapping[str, str]) -> RateLimits:
    return RateLimits(*(count_in(headers, "limit", kind) or None for kind in KINDS))


def load_sdk() -> None:
    """It takes as long as all else that a worker imports, so a worker starts on its shards without it."""
    import_module("openai")
    # The SDK reads `httpx` from `sys.modules`, and fails if a backend's thread has it half imported.
    with suppress(ModuleNotFoundError):
        import_module("httpx")


def http_client() -> httpx2.AsyncClient:
    import openai

    # The limiter bounds calls in flight; a bound here would count waiting as the model's latency.
    # To aiohttp, 0 means no bound, and None means 100.
    return openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=4))


def _unreadable(who: str, api: Api) -> Fault:
    return _of_unknown_cost(Transient(f"{who}: the reply is not {api.description}", "unknown"))


def _of_unknown_cost(fault: Fault) -> Fault:
    """The provider may have done the work, and has not said what it charged."""
    fault.usage = Usage(1, None, None, None, None)
    return fault


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:200]))
