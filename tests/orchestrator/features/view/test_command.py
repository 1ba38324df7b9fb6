"""`view`, over HTTP and in a browser."""

import base64
import html
import json
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from orchestrator.infrastructure.local import postgres
from tests.browser import fits_a_phone
from tests.fakes.provider import error
from tests.harness import roles
from tests.shared_data import shared

MARKUP = '"><marquee onclick=x>&{{ 7*7 }}\x00\ud800/?#%'


def get(url, method="GET", **headers):
    try:
        reply = build_opener(ProxyHandler({})).open(Request(url, headers=headers, method=method))
    except HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode()


def links(page):
    return {html.unescape(each) for each in re.findall(r'<a [^>]*href="(/[^"]*)"', page)}


@pytest.fixture
def site(memsweep):
    yield memsweep.view()
    memsweep.processes.pop().kill()


@pytest.mark.slow
def test_every_link_leads_to_a_page_on_which_stored_text_stays_text(memsweep, site, tmp_path):
    asked = [{"id": MARKUP, "question": MARKUP, "answer": "Miso", "category": MARKUP, "evidence": "1"}]
    said = [{"role": "user", "content": f"The cat {MARKUP}"}]
    records = (
        {"messages": said, "questions": each} for each in (asked, [{"question": "cat?", "answer": "cat"}])
    )
    (logs := tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, records)))
    file = memsweep.sweep(benchmark={"name": "custom", "path": logs}, arms={"k": {"top_k": [1, 2]}})
    memsweep.run(file)
    memsweep.run(file, "--revise", "--note", "<marquee>")

    left, pages = {f"/?search={file.stem}"}, {}
    while left:
        status, pages[address] = get(site + (address := left.pop()))
        assert status == 200 and "<marquee" not in pages[address], address
        left |= {
            each
            for each in links(pages[address]) - pages.keys()
            if file.stem in each and "status=" not in each[:-7]
        }

    kinds = {re.split("[/?]", address)[1] for address in pages}
    assert kinds == {"", "sweep", "history", "compare", "diagnose", "questions", "question"}
    assert any(
        "&lt;marquee onclick" in page for address, page in pages.items() if address.startswith("/question?")
    )

    status, missing = get(f"{site}/sweep/{file.stem}x")
    assert status == 404 and f"Did you mean &#39;{file.stem}" in missing
    unknown = [
        "/nothing",
        "/sweep/%00",
        f"/sweep/{file.stem}/no-arm",
        f"/question?run={file.stem}/k-top_k-1&id=%00",
    ]
    assert [get(site + path)[0] for path in [*unknown, f"/compare?run={logs}"]] == [404] * 5
    assert get(site, Host="example.test")[0] == 403 and get(site, method="POST")[0] == 405


def test_links_keep_the_metric_and_a_search_without_answers_is_finished(memsweep, site):
    memsweep.run(file := memsweep.sweep(arms={"k": {"top_k": [1, 5]}}), "--retrieval-only")

    ranking = get(f"{site}/compare?run={file.stem}&metric=recall")[1]

    (compared,) = (each for each in links(ranking) if each.startswith("/compare?base"))
    assert compared.endswith("&metric=recall")
    question = get(site + min(each for each in links(ranking) if each.startswith("/question?")))[1]
    assert "searched" in question and "pending" not in question


def test_a_list_is_paged_and_filtered_and_follows_its_sweep(memsweep, site, tmp_path):
    def imported(arm):
        rows = [f"{arm},{arm},t,1,q{n},{n % 3 == 0},{'ab'[n % 2]},Word{n}." for n in range(120)]
        (path := tmp_path / f"{arm}.csv").write_text(
            "\n".join(["run,arm,tier,repeat,question_id,passed,category,answer", *rows])
        )
        memsweep("import", path, "--name", tmp_path.name)

    def listed(query):
        _, page = get(f"{site}/questions/sweep/{tmp_path.name}?{query}")
        return re.findall(r"&amp;id=(\w+)", page), re.findall(r">(\w+) <span>(\d+)", page)

    imported("one")
    assert listed("page=3")[0] == [f"q{n}" for n in range(100, 120)]
    ids, counts = listed("status=passed&category=a")
    assert ids == [f"q{n}" for n in range(0, 120, 6)] and counts[:2] == [("all", "60"), ("missed", "40")]
    assert listed("search=WORD7.")[0] == ["q7"]
    imported("two")
    assert len(listed("arm=two/t")[0]) == 50


def test_it_needs_a_login_beyond_loopback_and_then_asks_for_it(memsweep, monkeypatch):
    monkeypatch.delenv("MEMSWEEP_FLOWER_LOGIN", raising=False)
    assert "needs a login" in memsweep("view", "--address", "192.0.2.1", code=2).err
    site = memsweep.view(MEMSWEEP_FLOWER_LOGIN="me:secret")
    logins = [f"Basic {base64.b64encode(each).decode()}" for each in (b"me:wrong", b"me:secret")]
    assert [get(site)[0], *(get(site, Authorization=each)[0] for each in logins)] == [401, 401, 200]
    memsweep.processes.pop().kill()


@pytest.mark.slow
def test_a_browser_goes_from_no_sweep_through_a_pause_to_a_question(page, alone, provider):
    site = alone.view()
    alone.start_workers(1)
    page.goto(site)
    expect(page.locator("main")).to_contain_text("memsweep demo")
    provider.script = lambda call: error(401, "Incorrect API key")
    beam = {"name": "beam", "path": shared("beam"), "conversations": "0,1"}
    file = alone.sweep(benchmark=beam, arms={"k": {"top_k": [2, 8]}}, **roles(provider))
    alone.run(file, code=3)

    page.get_by_role("link", name=file.stem).press("Enter")
    expect(page.locator(".conclusion")).to_contain_text("Incorrect API key")
    assert fits_a_phone(page)
    page.get_by_role("link", name="History").focus()
    alone("resume", file.stem)
    alone("cancel", file.stem)
    expect(page.locator(".conclusion")).to_contain_text("cancelled", timeout=30_000)
    expect(page.get_by_role("link", name="History")).to_be_focused()
    provider.script = None
    alone.run(file)
    expect(page.locator("h2").first).to_contain_text("Ranking", timeout=30_000)
    assert fits_a_phone(page)
    page.locator("td[data-name=verdict] a").press("Enter")
    page.get_by_role("link", name="Why questions regressed").press("Enter")
    page.locator("td a").first.press("Enter")
    cause = page.locator("#cause").input_value()
    page.select_option("#cause", "")
    page.get_by_role("button", name="Filter").press("Enter")
    expect(page.locator("#count")).to_contain_text("40 of 40")
    page.go_back()
    expect(page.locator("#cause")).to_have_value(cause)
    page.locator("a.entry").first.press("Enter")
    expect(page.locator(".pane")).to_have_count(2)
    (run,) = alone(
        "show", page.locator(".pane h4").last.inner_text(), page.locator("h1").inner_text(), "--json"
    ).json["runs"]
    for text in (run["answer"], run["memories"][-1]["text"], run["prompt"][-1]["content"][-200:]):
        expect(page.locator(".pane").last).to_contain_text(text[-200:])
    assert fits_a_phone(page) and page.complaints == []

    postgres.stop(alone.postgres)
    assert page.reload().status == 503
    expect(page.locator("h1")).to_have_text("The database is away")
    postgres.start(alone.postgres)
    assert page.reload().status == 200
