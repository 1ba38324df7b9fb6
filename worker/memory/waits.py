"""Keeping waits out of a backend's latency, where they happen within its call."""

import time
from contextvars import ContextVar

correction_ms: ContextVar[float] = ContextVar("correction_ms", default=0)


def recount(started: float, latency_ms: float) -> None:
    """Counts the time since `started`, on `time.perf_counter`, as `latency_ms`."""
    correction_ms.set(correction_ms.get() + latency_ms - (time.perf_counter() - started) * 1000)
