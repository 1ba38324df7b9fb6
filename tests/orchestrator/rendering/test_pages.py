import io
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from rich.console import Console

from models.memory import Memory
from models.results import Answer, Usage, Verdict
from orchestrator.analysis.comparison import Side, compare
from orchestrator.features.compare import page as compare_page
from orchestrator.features.report import page as sweep_page
from orchestrator.features.show import question_list, view
from orchestrator.features.show.figures import Shown
from orchestrator.rendering import html, terminal
from orchestrator.rendering.document import Table, Title
from orchestrator.rendering.plots import axis
from tests.builders import hit, outcome, run_results

MARKUP = '"></script><marquee onclick=x>[bold]{{ 7*7 }}\x1b[2J\x00\ud800'
SPELLED = '"></script><marquee onclick=x>[bold]{{ 7*7 }}\\x1b[2J\\x00\\ud800'


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.statuses, self.text = [], [], ""
        self.feed(page.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.statuses += [value for name, value in attributes if name == "data-status"]

    def handle_data(self, data):
        self.text += data


def run(scores, **chosen):
    outcomes = [outcome(score, key=f"q{n}", conversation=str(n % 2)) for n, score in enumerate(scores)]
    return run_results(outcomes, **chosen)


def written(page, lookup):
    return html.render([*page.blocks, *question_list.section(page.questions, lookup, None)])


def compared(base, candidate, lookup=lambda run, refs: {}):
    return Parsed(
        written(compare_page.page(compare(Side("old", (base,)), Side("new", (candidate,)))), lookup)
    )


def report_page(results, lookup=lambda run, refs: {}):
    return written(sweep_page.page(results), lookup)


def printed(shown, full=False):
    console = Console(file=io.StringIO(), width=200)
    terminal.write(view.document([shown], view.FULL if full else view.SHORT), console)
    return console.file.getvalue()


def test_a_long_list_keeps_the_questions_that_matter_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(question_list, "MOST_PANES", 12)
    base, candidate = run([1] * 30 + [0, 1]), run([1] * 20 + [0] * 10 + [1, None])

    page, report = compared(base, candidate), Parsed(report_page([candidate]))

    assert page.statuses == ["regression"] * 4 + ["gain", "unscored"]
    assert "6 of the 32 questions, and leaves out 26 (unchanged: 20, regression: 6)" in page.text
    assert report.statuses == ["passed"] + ["missed"] * 10 + ["unscored"]
    assert "leaves out" not in Parsed(report_page([run([1, 0])])).text


def test_a_file_keeps_to_its_size_and_holds_a_long_text_once(monkeypatch):
    monkeypatch.setattr(question_list, "MOST_BYTES", 60_000)
    monkeypatch.setattr(html, "_FILE_BYTES", 100_000)
    refs = ["shared", *map(str, range(200))]
    memories = {ref: Memory(ref, f"<{'word ' * 1000}end of {ref}") for ref in refs}
    outcomes = [
        outcome(n % 2, key=f"q{n}", hits=[hit(0, ref="shared"), hit(1, ref=str(n))]) for n in range(200)
    ]

    page = report_page([run_results(outcomes)], lambda run, refs: {"0": memories})

    assert len(page.encode()) < 125_000 and page.count("end of shared") == 1
    assert "no room for the rest" in page and set(Parsed(page).statuses) == {"missed"}


def test_a_control_does_not_count_in_a_questions_status():
    floor = run([0, 0], arm="floor")
    answer = floor.run.settings.answer.model_copy(update={"control": "none"})
    floor = replace(
        floor, run=replace(floor.run, settings=floor.run.settings.model_copy(update={"answer": answer}))
    )
    assert Parsed(report_page([run([1, 1]), run([1, 0], arm="b"), floor])).statuses == ["passed", "mixed"]


def test_a_long_table_is_cut_and_says_so():
    table = Table(["category", "passed"], [[str(n), "1"] for n in range(html.MOST_ROWS + 7)])

    page = Parsed(html.render([Title("Report"), table]))

    assert page.tags.count("tr") == 1 + html.MOST_ROWS and "7 more rows are left out" in page.text


def test_stored_text_stays_text():
    odd = outcome(
        1, key=MARKUP, category=MARKUP, answer=MARKUP, hits=[hit(0)], verdicts=[Verdict(0, 1, MARKUP)]
    )
    odd = replace(odd, question=replace(odd.question, text=MARKUP, rubric=(MARKUP,), reference=MARKUP))
    results, memories = run_results([odd, outcome(error=MARKUP)], arm=MARKUP), {"ref": Memory("1", MARKUP)}

    def lookup(run, refs):
        return {"0": memories}

    for page in (compared(results, results, lookup), Parsed(report_page([results], lookup))):
        assert "marquee" not in page.tags and page.tags.count("script") == 1
        assert page.text.count(SPELLED) >= 10
    assert printed(Shown(results.run, odd, memories, {})).count(SPELLED) >= 8


def test_each_common_question_is_listed_with_what_became_of_it():
    page = compared(run([0, 1, 1, 1, 1]), run([1, 0, 0.5, None]))
    assert page.statuses == ["gain", "regression", "score down", "unscored"]


def test_an_unknown_cost_is_said_and_not_plotted():
    def costing(dollars):
        return run_results([outcome(1, answer=Answer("Oslo", usage=Usage(1, 10, 10, dollars)))])

    page = compared(costing(0.5), costing(None))
    assert "The cost of new is unknown." in page.text
    assert page.tags.count("circle") == compared(costing(0.5), costing(0.7)).tags.count("circle") - 1


def test_a_report_of_many_arms_names_only_the_differences_that_hold():
    arms = {"raw": [0] * 40, "good": [1] * 39 + [0], "same": [0] * 40, "unstarted": [None] * 40}
    runs = [run(scores, arm=arm) for arm, scores in arms.items()]
    page = Parsed(report_page(runs))
    assert "good/100K is the best arm" in page.text and "too few scores: unstarted/100K" in page.text
    mixed = Parsed(report_page([*runs, run([1] * 40, arm="other", judge="lexical")])).text
    assert "judges or data differ" in mixed and "best arm" not in mixed
    assert "unstarted/100K is unfinished" in page.text


def test_a_run_with_nothing_scored_has_a_page():
    assert "has no scored question" in report_page([run([None])])


def test_show_marks_what_it_leaves_out_and_keeps_evidence_far_down():
    hits = [hit(position, ref=str(position)) for position in range(30)]
    memories = {each.ref: Memory(each.ref, "word " * 200) for each in hits}
    shown = Shown(run([]).run, outcome(1, hits=hits, evidence=[24, 99]), memories, {})
    short, full = printed(shown), printed(shown, full=True)
    for expected in (
        "760 characters",
        "19 more hits",
        "#25  score 1  raw  EVIDENCE",
        "piece 2: not retrieved",
    ):
        assert expected in " ".join(short.split(" \n"))
    assert "…" not in full and "#30" in full


@pytest.mark.parametrize("values", [[0], [1], [0.5, 0.5], [-0.31, 0.02], [0, 1], [0, 1234.5]])
def test_an_axis_takes_in_every_value(values):
    made = axis(values, least_span=0.1)
    assert all(0 <= made.at(value) <= 100 for value in values) and len(made.ticks) <= 8
