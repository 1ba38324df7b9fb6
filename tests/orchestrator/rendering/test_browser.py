import pytest
from playwright.sync_api import expect

from tests.browser import fits_a_phone
from tests.shared_data import shared


@pytest.mark.slow
def test_the_published_comparison_opens_offline_filters_and_shows_a_question(page, memsweep, tmp_path):
    for name, file in (("browsed-50", "beam_1m_top50_results.json"), ("browsed-200", "beam_1m_results.json")):
        memsweep("import", shared(f"published/{file}"), "--name", name)
    file = tmp_path / "comparison.html"
    found = memsweep("compare", "browsed-50", "browsed-200", "--html", file, "--json").json
    requests = []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())

    count, listed = page.locator("#count"), page.locator("#questions > details:not([hidden])")
    expect(page.locator(".conclusion")).to_contain_text("cannot tell browsed-200 from browsed-50")
    expect(page.locator(".conclusion")).to_contain_text("passes with a score of 0.5")
    expect(page.locator("h2:has-text('Settings that differ') + .wide td")).to_have_text(
        ["top_k", "50", "200"]
    )
    expect(page.locator("h2:has-text('Pass rate') + .wide circle")).to_have_count(10)
    expect(page.locator("figure")).to_contain_text("is unknown")
    expect(count).to_contain_text("700 of 700")
    page.click("button[value=gain]")
    expect(count).to_contain_text(f"{found['gains']} of 700")
    page.click("button[value=regression]")
    page.click("#more")
    expect(listed).to_have_count(found["regressions"])
    page.select_option("#category", label="temporal_reasoning")
    expect(listed).to_have_count(found["categories"]["temporal_reasoning"]["regressions"])
    expect(page.locator("button[value='']")).to_have_text("all 70")
    key = listed.last.get_attribute("data-id")
    page.fill("#search", key.upper())
    expect(listed).to_have_count(1)

    panes = listed.locator(".pane")
    expect(panes.first).to_be_hidden()
    listed.locator("summary").first.press("Enter")
    expect(listed.locator("code")).to_contain_text("memsweep show browsed-50@1/")
    runs = memsweep("show", "browsed-50", "browsed-200", key, "--json").json["runs"]
    for pane, run, word in zip(panes.all(), runs, ("passed", "missed"), strict=True):
        expect(pane).to_be_visible()
        for expected in (word, run["answer"][:60], run["verdicts"][0]["reason"][:60]):
            expect(pane).to_contain_text(expected)
        assert run["memories"] is None and run["prompt"] is None
    assert panes.first.bounding_box()["y"] == panes.last.bounding_box()["y"]
    assert requests == [file.as_uri()]

    address = page.url
    page.go_back()
    expect(panes.first).to_be_hidden()
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    page.go_back()
    expect(page.locator("#category")).to_have_value("")
    page.go_forward()
    expect(page.locator("#category")).to_have_value("temporal_reasoning")
    expect(listed).to_have_count(found["categories"]["temporal_reasoning"]["regressions"])
    page.goto("about:blank")
    page.goto(address)
    expect(panes.first).to_be_visible()
    assert fits_a_phone(page) and page.complaints == []


@pytest.mark.slow
def test_a_report_filters_by_arm_and_cause_and_opens_a_long_memory(page, memsweep, tmp_path):
    beam = {"name": "beam", "path": shared("beam"), "conversations": "0,1"}
    memsweep.run(sweep := memsweep.sweep(benchmark=beam, arms={"k": {"top_k": [1, 5]}}))
    memsweep("report", sweep.stem, "--html", file := tmp_path / "report.html")
    causes = memsweep("diagnose", f"{sweep.stem}/k-top_k-1", "--json").json["causes"]
    page.goto(file.as_uri())
    listed = page.locator("#questions > details:not([hidden])")

    page.get_by_role("link", name="stored but not retrieved").first.click()

    expect(page.locator("#arm")).to_have_value("k-top_k-1/100K")
    expect(page.locator("#count")).to_contain_text(f"{causes['not_retrieved']} of 40")
    listed.last.locator("summary").first.click()
    (run,) = memsweep("show", f"{sweep.stem}/k-top_k-5", listed.last.get_attribute("data-id"), "--json").json[
        "runs"
    ]
    pane = listed.last.locator(".pane").last
    for text in pane.locator(".long summary").all():
        text.click()
    for whole in (run["memories"][0], *run["evidence"]):
        expect(pane).to_contain_text(whole["text"][-80:], use_inner_text=True)
    assert fits_a_phone(page) and page.complaints == []
