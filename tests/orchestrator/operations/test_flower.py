"""Real Flower in a real browser: whatever goes wrong, its list of tasks says so without a reload."""

import re

import psutil
import pytest
from playwright.sync_api import expect

from orchestrator.infrastructure.local import postgres
from orchestrator.infrastructure.local.server import free_port, is_free
from tests.fakes.provider import Provider, content, error, slow
from tests.harness import role, until

ONE = {"name": "sample", "conversations": "0"}
pytestmark = pytest.mark.slow


def row(page, *texts):
    found = page.locator("#tasks-table tbody tr")
    for text in texts:
        found = found.filter(has_text=text)
    return found.first


def shows(page, *texts):
    expect(row(page, *texts)).to_be_visible(timeout=60_000)


def test_flower_alone_shows_each_fault_and_its_cause(page, alone):
    alone("status")
    alone.start("flower", "--port", port := free_port())
    until(lambda: not is_free(port))
    page.goto(f"http://127.0.0.1:{port}/tasks")
    page.select_option("#tasks-table_length select", "100")
    (worker,) = alone.start_workers(1)
    replies = {
        "fake-key": error(401, "Incorrect API key"),
        "fake-outage": error(503, "Overloaded", headers={"retry-after-ms": "10"}),
        "fake-judge": content("Bananas."),
        "fake-slow": slow(100),
    }
    with Provider() as provider:
        provider.script = lambda call: replies.get(call.model)

        def submit(name, kind="answerer", **more):
            model = {kind: role(provider, name if kind == "answerer" else kind)}
            alone("submit", alone.sweep(name=name, benchmark=ONE, **model, **more))

        for name in ("key", "outage", "slow"):
            submit(name)
        submit("budget", budget_usd=1e-6)
        submit("nonsense", "judge")

        shows(page, "sweep-", "PAUSED", "key", "0/5 questions", "Incorrect API key")
        shows(page, "RETRY", "key/raw", "handed back", "Incorrect API key")
        shows(page, "sweep-", "PAUSED", "$0.00 of <$0.0001", "raise budget_usd")
        shows(page, "sweep-", "WAITING", "outage", "Overloaded")
        shows(page, "RETRY", "outage/raw", "postponed")
        shows(page, "sweep-", "FAILURE", "1 judge shard failed")
        shows(page, "STARTED", "slow/raw", "waiting for: a reply")
        assert row(page, "SUCCESS", re.compile("(key|outage|budget|slow)/raw.*answer")).count() == 0
        expect(row(page)).to_contain_text("sweep-")

        row(page, "sweep-", "budget").locator("a[href*='/task/']").focus()
        worker.kill()
        shows(page, "LOST", "slow/raw", "its worker was killed")
        shows(page, "sweep-", "WAITING", "slow", "no worker is listening")
        expect(row(page, "sweep-", "budget").locator("a[href*='/task/']")).to_be_focused()
        alone("cancel", "key")
        alone("delete", "key", "--yes", "--leave-memories")
        shows(page, "sweep-", "DELETED", "key")
        page.set_viewport_size({"width": 390, "height": 800})
        expect(row(page).locator("td").nth(4)).to_be_in_viewport(ratio=1)
        replies.clear()
        alone("rerun", "nonsense")
        alone.start_workers(1)
        shows(page, "sweep-", "SUCCESS", "nonsense", "5/5 questions")

    postgres.stop(alone.postgres)
    shows(page, "database", "FAILURE", "out of date")
    row(page, "FAILURE", "nonsense/raw").locator("a[href*='/task/']").click()
    expect(page.locator("#task-page")).to_contain_text("judge fake-judge")


def test_the_addresses_that_run_prints_outlast_a_run_that_went_wrong(page, alone, provider):
    provider.script = lambda call: error(401, "Incorrect API key")
    process = alone.start(
        "run", alone.sweep(benchmark=ONE, answerer=role(provider, "answerer")), "--workers", 1
    )
    assert process.wait() == 3
    printed = process.log.read_text()
    left = psutil.Process(int(re.search(r"kill (\d+)", printed)[1]))
    try:
        flower, results = re.findall(r"(?:Flower|Results): (\S+)", printed)
        until(lambda: not is_free(int(re.search(r":(\d+)", flower)[1])))
        page.goto(flower)
        shows(page, "PAUSED", "Incorrect API key")
        page.goto(results)
        expect(page.locator(".conclusion")).to_contain_text("Incorrect API key")
        postgres.stop(alone.postgres)
        until(lambda: not left.is_running() or left.status() == psutil.STATUS_ZOMBIE)
    finally:
        if left.is_running():
            left.kill()
