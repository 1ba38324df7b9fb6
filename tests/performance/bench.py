"""`make bench`: each figure beside its bound, both from this run. Method: docs/reference/performance.md."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from orchestrator.rendering import terminal
from orchestrator.rendering.document import Table
from tests.fakes.memory_server import MemoryServer
from tests.fakes.openai import FIRST_TIER, OpenAI
from tests.fakes.provider import Provider
from tests.harness import KEY, MEMSWEEP, Harness, roles, until
from tests.performance.export import export
from tests.performance.judge import judge
from tests.performance.measure import FACTS, Figure, beam, high_water_mb, run
from tests.performance.pages import pages
from tests.performance.peer import peer
from tests.performance.size import size
from tests.shared_data import shared


def latency_bound(harness):
    with Provider(latency=0.2) as provider, MemoryServer(latency=0.2) as server:
        arms = {"native": {"backend": "http", "url": server.url, "strategy": "native"}}
        file, started = harness.sweep(benchmark=beam("100K"), arms=arms, **roles(provider)), time.monotonic()
        process = harness.start("run", file)  # Not watched, which would hold up the servers in this process.
        assert process.wait() == 0, process.log.read_text()
        took = time.monotonic() - started
    ((writes,),) = harness.sql("SELECT max(total) FROM shards WHERE stage = 'ingest'")
    chain = (writes + 3) * 0.2  # Then a search, an answer and a verdict.
    yield Figure("run / longest chain", f"{took:.1f} s / {chain:.1f} s", took / chain, at_most=1.25)


def limit_bound(label, least_use, most_refused, **limits):
    def scenario(harness):
        with Provider(latency=0.2, **limits) as provider:
            provider.keep_bodies = False
            run(
                harness,
                file := harness.sweep(benchmark=beam("100K"), arms=FACTS, **roles(provider)),
                "--workers",
                2,
            )
        calls = provider.calls
        minutes = (calls[-1].started - calls[0].started) / 60
        refused = sum(call.status == 429 for call in calls)
        used = (len(calls) - refused if provider.rpm else sum(call.charged for call in calls)) / minutes
        limit = provider.rpm or provider.tpm
        yield Figure(f"{label}: use", f"{used:,.0f} / {limit:,} a minute", used / limit, at_least=least_use)
        yield Figure(
            f"{label}: 429s", f"{refused} / {len(calls):,}", refused / len(calls), at_most=most_refused
        )
        if label == "request limit":
            yield from accounts(harness, file, calls)

    return scenario


def accounts(harness, file, calls):
    ledger = harness.status(file.stem)["ledger"]
    # Under another name, since the plan of a stored sweep counts only what is left.
    plan = harness("plan", file, "--set", "name=unrun", "--json").json
    ours = ledger["input_tokens"] + ledger["output_tokens"]
    theirs = sum(call.input_tokens + call.output_tokens for call in calls)
    yield Figure("ledger's tokens: error", f"{ours:,} / {theirs:,}", abs(ours - theirs), at_most=0)
    actual = {"calls": sum(call.valid for call in calls), "input_tokens": ledger["input_tokens"]}
    for name, bound in (("calls", 0.05), ("input_tokens", 0.25)):
        error = abs(plan[name] / actual[name] - 1)
        yield Figure(f"plan's {name}: error", f"{plan[name]:,} / {actual[name]:,}", error, at_most=bound)


def overhead(harness):
    yield overhead_of(harness, "calls a second / bare loop", at_least=0.4)
    yield overhead_of(harness, "the same, with --workers 1", "--workers", 1)


def overhead_of(harness, name, *arguments, at_least=None):
    with Provider() as provider:
        run(harness, harness.sweep(benchmark=beam("100K"), arms=FACTS, **roles(provider)), *arguments)
        bodies = harness.folder / "bodies.json"
        bodies.write_text(json.dumps([call.body for call in provider.calls]))
        # From the first call's arrival to the last commit, which follows its call within this margin.
        ours = provider.count() / (
            max(call.ended for call in provider.calls) - provider.calls[0].started + 0.1
        )
        provider.calls = []
        subprocess.run(
            [sys.executable, Path(__file__).with_name("bare_loop.py"), provider.url, bodies], check=True
        )
        bare = provider.count() / (max(call.ended for call in provider.calls) - provider.calls[0].started)
    return Figure(name, f"{ours:.0f} / {bare:.0f}", ours / bare, at_least=at_least)


def growth(harness):
    per_chunk, peaks = {}, []
    size = "SELECT pg_database_size(current_database()) / 1e6"
    ((before,),) = harness.sql(size)
    for tier, path in (("100K", None), ("1M", None), ("10M", ten_million(harness.folder / "generated"))):
        for strategy in ("raw", "facts"):
            with Provider() as provider:
                provider.keep_bodies = False
                arms = {strategy: {"strategy": strategy}}
                file = harness.sweep(benchmark=beam(tier, path), arms=arms, **roles(provider))
                peaks.append(watched := run(harness, file))
            per_chunk[tier, strategy] = (
                watched.seconds * 1000 / harness.status(file.stem)["stages"]["ingest"]["total"]
            )
            if tier != "100K":
                now, base = per_chunk[tier, strategy], per_chunk["100K", strategy]
                name = f"time a chunk, {strategy}: {tier} / 100K"
                yield Figure(name, f"{now:.2f} ms / {base:.2f} ms", now / base, at_most=1.3)
            elif strategy == "raw":
                grown = float(harness.sql(size)[0][0] - before)
                yield Figure("database growth, MB", "100K, raw", grown, at_most=60)
    yield Figure("largest process, MB", "any of those runs", max(w.peak_mb for w in peaks), at_most=1000)
    yield Figure("connections of a worker", "any of those runs", max(w.connections for w in peaks), at_most=8)


def ten_million(folder):
    """One conversation of 10M tokens, from the lines of the 1M ones in a seeded order."""
    lines = defaultdict(list)
    for path in sorted(shared("beam/1M").glob("*/chat.json")):
        for message in (
            m for session in json.loads(path.read_text()) for turn in session["turns"] for m in turn
        ):
            lines[message["role"]] += message["content"].splitlines()
    chance, turns = random.Random(0), []
    for number in range(10_000):
        turns.append([])
        for role, length in (("user", 800), ("assistant", 3200)):
            start, text = chance.randrange(len(lines[role]) - 2000), f"Note {number}."
            while len(text) < length:
                text, start = f"{text}\n{lines[role][start]}", start + 1
            turns[-1].append({"role": role, "id": 2 * number + (role != "user"), "content": text})
    plans = [{f"plan-{n + 1}": [{"turns": turns[n * 1000 : n * 1000 + 1000]}]} for n in range(10)]
    questions = "probing_questions/probing_questions.json"
    (folder / "10M/1" / questions).parent.mkdir(parents=True)
    (folder / "10M/1/chat.json").write_text(json.dumps(plans))
    (folder / "10M/1" / questions).write_text(shared(f"beam/1M/3/{questions}").read_text())
    return folder


def large_file(harness):
    """Records of LongMemEval M's size, about 5 MB each, from the sample's sessions."""
    record, path = json.loads(shared("longmemeval/sample.json").read_text())[0], harness.folder / "large.json"
    times = 5_000_000 // len(json.dumps(record)) + 1
    record |= {name: record[name] * times for name in ("haystack_dates", "haystack_sessions")}
    ids = record["haystack_session_ids"]
    record["haystack_session_ids"] = [f"{id}_{n}" if n else id for n in range(times) for id in ids]
    with path.open("w") as file:
        while (size := file.tell()) < 2e9:
            file.write(("," if size else "[") + json.dumps(record | {"question_id": f"q{size}"}))
        file.write("]")
    started = time.monotonic()
    process = harness.start("submit", harness.sweep(benchmark={"name": "longmemeval", "path": path}))
    peak = 0
    while process.poll() is None:
        peak = max(peak, high_water_mb(process.pid))
        time.sleep(0.2)
    assert process.returncode == 0, process.log.read_text()
    said = f"{size / 1e9:.1f} GB in {time.monotonic() - started:.0f} s"
    yield Figure("submit of a large file, MB", said, peak, at_most=1000)


def status(harness):
    seconds = {}
    for repeats in (3, 500):  # Five conversations in four stages.
        file = harness.sweep(benchmark={"name": "sample", "conversations": "0-4"}, repeats=repeats)
        harness("submit", file)
        times = []
        for _ in range(5):
            started = time.monotonic()
            environment = os.environ | harness.environment
            subprocess.run([MEMSWEEP, "status", file.stem], env=environment, check=True, capture_output=True)
            times.append(time.monotonic() - started)
        seconds[sum(harness.status(file.stem)["shards"].values())] = statistics.median(times)
    (few, quick), (many, slow) = seconds.items()
    yield Figure(f"status: {many:,} / {few} shards", f"{slow:.2f} s / {quick:.2f} s", slow / quick, at_most=2)


def scale_out(harness):
    seconds = {}
    for count in (1, 4):
        harness.start_workers(count, "--slots", 1)
        with Provider(latency=1) as provider:
            file, started = harness.sweep(repeats=24, **roles(provider)), time.monotonic()
            harness.run(file)
            seconds[count] = time.monotonic() - started
        harness.stop_processes()
        harness.sql("DELETE FROM workers")
    yield Figure(
        "1 worker / 4", f"{seconds[1]:.1f} s / {seconds[4]:.1f} s", seconds[1] / seconds[4], at_least=3.5
    )


def takeover(harness):
    (doomed,) = harness.start_workers(1)
    with Provider(latency=5) as provider:
        benchmark = {"name": "sample", "conversations": "0"}
        harness("submit", harness.sweep(benchmark=benchmark, **roles(provider)))
        until(lambda: len(provider.calls) == 5)  # Every answer is in flight.
        doomed.kill()
        killed = time.monotonic()
        harness.start_workers(1)
        until(lambda: len(provider.calls) > 5)
        took = time.monotonic() - killed
    yield Figure("a dead worker's shard goes on, s", "the default lease", took, at_most=30)


def first_sweep(harness):
    """The README's commands, with only the data's path and the address changed."""
    with OpenAI(latency=1, **FIRST_TIER) as provider:
        harness.environment |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY}
        harness("init", file := harness.folder / "sweep.toml")
        file.write_text(file.read_text().replace("[benchmark]", f'[benchmark]\npath = "{shared("beam")}"'))
        harness("doctor", file)
        planned, provider.bill = harness("plan", file, "--json").json, 0
        took = run(harness, file).seconds
    harness("compare", "facts-or-raw/raw", "facts-or-raw/facts")
    runs, cost = harness.report("facts-or-raw")["runs"], harness.status("facts-or-raw")["ledger"]["cost_usd"]
    scored, asked = (sum(each[name] for each in runs) for name in ("scored", "planned"))
    yield Figure("first sweep: share scored", f"{scored} / {asked}", scored / asked, at_least=1)
    error = abs(cost / provider.bill - 1)
    yield Figure("first sweep: error in cost", f"${cost:.4f} / ${provider.bill:.4f}", error, at_most=0.01)
    factor = max(planned["seconds"] / took, took / planned["seconds"])
    yield Figure(
        "first sweep: plan's time", f"{planned['seconds']:.0f} s / {took:.0f} s", factor, at_most=1.5
    )


SCENARIOS = {
    "latency": latency_bound,
    "requests": limit_bound("request limit", 0.9, 0.01, rpm=6000),
    "tokens": limit_bound("token limit", 0.9, 0.01, tpm=18_000_000),
    "no-headers": limit_bound("no headers", 0.8, 0.05, rpm=6000, headers=False),
    "no-headers-tokens": limit_bound("tokens, no headers", 0.8, 0.05, tpm=18_000_000, headers=False),
    "overhead": overhead,
    "growth": growth,
    "large-file": large_file,
    "export": export,
    "size": size,
    "view": pages,
    "status": status,
    "workers": scale_out,
    "takeover": takeover,
    "first-sweep": first_sweep,
    "peer": peer,
    "judge": judge,
}


def main(names):
    rows = []
    for name in names or SCENARIOS:
        with tempfile.TemporaryDirectory() as folder, Harness(folder) as harness:
            harness("status")  # The servers are up, and have their schema.
            for figure in SCENARIOS[name](harness):
                rows.append(figure.row)
                print(*figure.row, sep=" | ", file=sys.stderr, flush=True)
    terminal.write([Table(["figure", "from", "value", "bound", ""], rows)], Console(width=110))
    return any(row[-1] == "MISSED" for row in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
