"""The scenario `view`: the size and the time of pages, at 50,000 questions and at 400."""

import statistics
import time
from urllib.request import ProxyHandler, build_opener

from tests.performance.measure import Figure
from tests.performance.size import PER_CONVERSATION, logs, watch

SIZES = (400, 50_000)  # Questions, each asked of two arms.


def pages(harness):
    harness.start_workers(2)
    names = [sweep(harness, count) for count in SIZES]
    site, largest, times = harness.view(), 0, {}
    fetch(site)  # The server loads its libraries.
    for count, name in zip(SIZES, names, strict=True):
        base, candidate = f"{name}/k-top_k-1", f"{name}/k-top_k-3"
        pair, last = f"base={base}&candidate={candidate}", count // PER_CONVERSATION - 1
        paths = {
            "question": f"/question?run={base}&run={candidate}&id={last}_q7",
            "comparison": f"/compare?{pair}",
            "list": f"/questions/compare?{pair}&page=2",
            "filtered list": f"/questions/compare?{pair}&status=unchanged&category=general",
            "searched list": f"/questions/compare?{pair}&search=boat",
            "report": f"/sweep/{name}",
            "diagnosis": f"/diagnose?run={base}",
            "history": f"/history/{name}",
        }
        for kind, path in paths.items():
            (first, size), *later = (fetch(site + path) for _ in range(10))
            largest, times[kind, count] = max(largest, size), (first, statistics.median(t for t, _ in later))
    few, many = SIZES
    for kind in ("question", "list", "filtered list", "searched list"):
        before, after = times[kind, few][1], times[kind, many][1]
        said = f"{after * 1000:.0f} ms / {before * 1000:.0f} ms"
        yield Figure(f"{kind}: {many:,} / {few:,}", said, after / before, at_most=3)
    for kind in ("comparison", "report", "diagnosis"):
        before, after = times[kind, few][0], times[kind, many][0]
        yield Figure(f"{kind}, first visit", f"{after:.1f} s / {before:.2f} s", after / before)
    yield Figure("largest page, MB", f"{largest:,} bytes", largest / 1e6, at_most=1)
    watch(harness.start("compare", base, candidate, "--html", file := harness.folder / "comparison.html"))
    yield Figure("compare --html, MB", f"{many:,} questions", file.stat().st_size / 1e6, at_most=10)


def sweep(harness, count):
    benchmark = {"name": "custom", "path": logs(harness.folder, count)}
    file = harness.sweep(benchmark=benchmark, arms={"k": {"top_k": [1, 3]}})
    harness("submit", file)
    harness("status", file.stem, "--watch")
    return file.stem


def fetch(url):
    started = time.monotonic()
    with build_opener(ProxyHandler({})).open(url) as reply:
        size = len(reply.read())
    return time.monotonic() - started, size
