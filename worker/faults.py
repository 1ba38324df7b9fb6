"""What can go wrong with a call, sorted by what to do about it. `worker.calls.retry` is the policy."""

from typing import Literal

from models.results import Usage
from worker.redaction import without_keys


class Fault(Exception):
    """Its text is the cause: safe to store, and free of ids, so that equal causes group together."""

    usage = Usage()
    complaint = ""  # The server's own words about a request that it rejected, in lower case.
    spoils_scope = False  # The scope holds a part of a write, so the next try needs a fresh one.

    def __str__(self) -> str:
        return without_keys(super().__str__())


class Throttled(Fault):
    """Everyone waits. No attempt is used up."""

    def __init__(self, cause: str, wait: float | None, of_requests: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.of_requests = wait, of_requests


class Adapted(Fault):
    """The request was changed to suit the endpoint. No attempt is used up."""


class Transient(Fault):
    """Worth another attempt. `fate` is what became of the request, which matters for a write."""

    is_costly = False  # It leaves a write in doubt, so its conversation may have to start again.

    def __init__(
        self, cause: str, fate: Literal["unsent", "ended", "unknown"], timeout: bool = False
    ) -> None:
        super().__init__(cause)
        self.fate, self.timeout = fate, timeout


class Outage(Fault):
    """The attempts ran out. The shard is postponed, and tried again later."""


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
