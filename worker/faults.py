"""What can go wrong with a call, sorted by what to do about it. `worker.llm.retry` is the policy."""

import contextlib
import json
import os
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Literal

from models.results import Usage
from models.sweep_file import Access

_LONGEST_WAIT = 3600  # A longer wait is a daily cap by another name.
_SPENT = re.compile(r"insufficient_quota|credit balance is too low")
_PERIOD = re.compile(r"(?P<day>per[ _-]?day|daily|\b[rt]pd\b)|per[ _-]?(min|sec)|\b[rt]pm\b")
_BAD_KEY = re.compile(r"provider_auth_failed|api key not valid")
_TOO_LARGE = re.compile(r"request too large|larger than the .*limit")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|too many tokens")
_FILTERED = re.compile(r"content[ _](filter|policy|management)|moderation|flagged")
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|not a valid) model|model\b.{0,80}(not found|not exist)"
)
_DURATION = re.compile(r"([\d.]+)(ms|s|m|h)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Fault(Exception):
    """Its text is the cause: safe to store, and free of ids, so that equal causes group together."""

    usage = Usage()


class Throttled(Fault):
    """Everyone waits. No attempt is used up."""

    def __init__(self, cause: str, wait: float | None, of_requests: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.of_requests = wait, of_requests


class Adapted(Fault):
    """The request was changed to suit the endpoint. No attempt is used up."""


class Transient(Fault):
    """Worth another attempt. `fate` is what became of the request, which matters for a write."""

    def __init__(
        self, cause: str, fate: Literal["unsent", "ended", "unknown"], timeout: bool = False
    ) -> None:
        super().__init__(cause)
        self.fate, self.timeout = fate, timeout


class Outage(Fault):
    """The attempts ran out. The shard is put off, and tried again later."""


class Blocked(Fault):
    """No call can succeed until a person acts. The sweep pauses."""


class Failure(Fault):
    """This item cannot be done. It stays unscored, with the cause."""


class Invalid(Failure):
    """The reply cannot be used. Another attempt may do better."""


class Exhausted(Failure):
    """The reply cannot be used, and another attempt would give the same."""


class Refusal(Failure):
    """The model or its filter declined."""


def api_key(access: Access, who: str) -> str | None:
    if access.api_key_env is None:
        return None
    key = os.environ.get(access.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise Blocked(f"{who}: {access.api_key_env} holds no key in a worker's environment; set it there")
    return key


def redact(text: str, key: str | None) -> str:
    # A short key is a placeholder, and taking it out would garble ordinary words.
    if not key or len(key) < 8:
        return text
    # JSON may escape a key's punctuation, and parsing would then bring the key back.
    spellings = (c if c.isalnum() else rf"(?:\\*{re.escape(c)}|\\+u(?i:{ord(c):04x}))" for c in key)
    return re.sub("".join(spellings), "[key]", text)


def classify(who: str, status: int, headers: Mapping[str, str], body: str) -> Fault:
    """The fault behind an HTTP error whose body has been redacted."""
    lower = body.lower()
    cause = f"{who}: HTTP {status}: {_message(body)}"
    # The first period named is the limit that was met. A later one is advice, or an offer.
    daily = status == 429 and (period := _PERIOD.search(lower)) and period["day"]
    if status == 402 or daily or (status in (400, 429) and _SPENT.search(lower)):
        return Blocked(f"{cause}; the quota is spent")
    if _TOO_LARGE.search(lower) and (status == 429 or (status == 413 and _PERIOD.search(lower))):
        return Failure(f"{who}: one request is larger than the token limit; lower top_k or context_tokens")
    if status == 429:
        wait = retry_after(headers)
        if wait is not None and wait > _LONGEST_WAIT:
            return Blocked(f"{cause}; it asks to wait {wait / 3600:.1f} hours")
        return Throttled(cause, wait, headers.get("x-ratelimit-remaining-requests") == "0")
    if status in (400, 403) and _FILTERED.search(lower):
        return Refusal(f"{who}: stopped by a content filter")
    if status in (401, 403) or _BAD_KEY.search(lower):
        return Blocked(f"{cause}; check api_key_env")
    if status in (400, 404) and _NO_MODEL.search(lower):
        return Blocked(f"{cause}; check model")
    if status in (400, 413) and (status == 413 or _TOO_LONG.search(lower)):
        return Failure(f"{who}: the request is longer than its context length allows")
    if status == 503:
        return Transient(cause, "unsent")
    if status in (408, 409) or status >= 500:
        gateway = status in (408, 502, 504) and "provider_" not in lower
        return Transient(cause, "unknown" if gateway else "ended")
    return Failure(cause)


def retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    for kind in ("requests", "tokens"):
        reset = _DURATION.findall(headers.get(f"x-ratelimit-reset-{kind}", ""))
        if reset and headers.get(f"x-ratelimit-remaining-{kind}") == "0":
            with contextlib.suppress(ValueError):
                return sum(float(amount) * _SECONDS[unit] for amount, unit in reset)
    return None


def _message(body: str) -> str:
    said = None
    with contextlib.suppress(ValueError):
        said = json.loads(body)
    for field in ("error", "detail", "message"):
        if isinstance(said, dict) and said.get(field):
            said = said[field]
    text = " ".join((said if isinstance(said, str) else body).split())
    # Providers echo part of a wrong key, and add ids that would make every cause unique.
    return re.sub(r"\b(sk|req)[-_][\w*-]{6,}", r"\1-...", text)[:200].rstrip(".") or "no message"
