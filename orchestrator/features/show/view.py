"""One question, with a pane for each run."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any

from models.results import Outcome
from orchestrator.analysis.harms import findings_of
from orchestrator.features.show import figures
from orchestrator.features.show.figures import Shown
from orchestrator.rendering.document import (
    Block,
    Blocks,
    Columns,
    Conclusion,
    Details,
    Heading,
    Long,
    Pairs,
    Subheading,
    Text,
    Title,
    Tone,
)
from orchestrator.rendering.text import ABSENT, UNKNOWN, counted, excerpt, fraction, shortened, whole
from orchestrator.sections import addresses
from orchestrator.sections.messages import message_name

_LEAD = 300  # Characters of a question that lead its page.
TONES: dict[str, Tone] = {
    "passed": "good",
    "missed": "bad",
    "failed": "warning",
    "pending": "soft",
    "searched": "",
}


@dataclass(frozen=True, slots=True)
class Lengths:
    """How much a pane shows: a number of hits, and characters of each kind of text. None is all."""

    hits: int | None = None
    memory: int | None = None
    evidence: int | None = None
    answer: int | None = None
    prompt: int | None = None  # 0 leaves the prompt out.
    opens: bool = False  # On a page, a text that is cut can be opened.
    has_every_hit: bool = False  # On a page, the hits beyond `hits` can be opened.

    def cut(self, text: str, limit: int | None, tone: Tone = "") -> Block:
        return Long(text, limit, tone) if self.opens and limit else Text(shortened(text, limit), tone)


_TESTED: dict[bool | None, tuple[str, Tone]] = {
    True: ("the test passed", "good"),
    False: ("the test failed", "bad"),
    None: ("not tested", "soft"),
}
_UNSCORED = {"pending": "no score yet", "searched": "this run asks for no answers"}
FULL, SHORT = Lengths(), Lengths(hits=10, memory=240, evidence=240, answer=2000, prompt=1200)


def document(every: Sequence[Shown], lengths: Lengths, causes: Sequence[str | None] = ()) -> Blocks:
    outcome = every[0].outcome
    question = outcome.question
    yield Title(question.key)
    has_code_words = any(shown.run.settings.answer.control in ("stale", "poisoned") for shown in every)
    labels = () if has_code_words else question.labels.values()
    about = [question.category, f"conversation {outcome.conversation}", *labels]
    yield Text(", ".join(about), "soft")
    heading = Subheading if lengths.opens else Heading
    if lengths.opens:
        verdicts = [f"{shown.run.name}: {figures.status(shown)}." for shown in every]
        yield Conclusion(None, excerpt(question.text, _LEAD) or question.key, verdicts)
    if len(question.text) > (_LEAD if lengths.opens else 0):
        yield from (heading("Question"), lengths.cut(question.text, lengths.answer))
    yield from expected(outcome, lengths, heading)
    if any(shown.outcome.question.text != question.text for shown in every):
        yield Text("The runs word this question differently. This is the first run's wording.", "warning")
    yield Columns(
        [
            (
                Text(shown.run.name, link=addresses.report(addresses.of_run(shown.run))),
                list(pane(shown, lengths, cause)),
            )
            for shown, cause in zip_longest(every, causes)
        ]
    )


def expected(outcome: Outcome, lengths: Lengths, heading: type[Heading | Subheading]) -> Blocks:
    question = outcome.question
    if question.reference:
        yield from (heading("Reference"), lengths.cut(question.reference, lengths.answer))
    if question.rubric and not outcome.attempts:
        yield heading("Rubric")
        yield Pairs([(f"{number}.", item) for number, item in enumerate(question.rubric, 1)])


def pane(shown: Shown, lengths: Lengths, cause: str | None = None) -> Blocks:
    outcome, word = shown.outcome, figures.status(shown)
    detail = (
        f", score {fraction(outcome.score.value)}"
        if outcome.score
        else f": {outcome.error or _UNSCORED[word]}"
    )
    yield Text(word, TONES[word]), detail
    if cause:
        yield from (Subheading("Why"), cause)
    parts = {
        **(
            {"Attempts": _attempts}
            if shown.run.settings.answer.agent
            else {"Answer": _answer, "Verdicts": _verdicts}
        ),
        "Evidence": _evidence,
        "Memories": _memories,
        "Prompt": _prompt,
    }
    for title, part in parts.items():
        if blocks := list(part(shown, lengths)):
            yield from (Subheading(title), *blocks)


def _answer(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    answer = shown.outcome.answer
    yield (
        lengths.cut(answer.text, lengths.answer)
        if answer and answer.text
        else Text("There is none on record.", "soft")
    )


def _attempts(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    def code(title: str, text: str) -> Iterator[Block]:
        if text.strip():
            yield from (
                Text(title, "soft"),
                lengths.cut(text.rstrip(), lengths.answer, "code" if lengths.opens else ""),
            )

    for each in sorted(shown.outcome.attempts, key=lambda each: not each.number):
        if not each.number:
            yield from code("Why the task is unscored:", each.output)
            continue
        word, tone = _TESTED[each.passed]
        yield Text(f"Attempt {each.number}: {word}", tone)
        yield from code("The agent printed:", each.log)
        yield from code("It changed:", each.diff or "nothing")
        yield from code("The test printed:", each.output)


def _verdicts(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    tones: dict[float | None, Tone] = {1: "good", 0: "bad"}
    for each in figures.graded(shown.outcome):
        grade = "unscored" if each.score is None else f"score {each.score:.3g}"
        yield Text(grade, tones.get(each.score, "warning")), f" for: {each.item}"
        if said := each.error or each.reason:
            yield lengths.cut(said, lengths.answer, "soft")
    if found := findings_of(shown.outcome):
        words = {True: "yes", False: "no", None: UNKNOWN}
        yield Pairs([(name.replace("_", " "), words.get(value, value)) for name, value in found.items()])


def _evidence(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    for number, piece in enumerate(figures.pieces(shown), 1):
        name = message_name(shown.messages, piece.position, f"piece {number}")
        if piece.rank is not None:
            result = f"rank {piece.rank}" + ("" if piece.injected else ", but cut")
        else:
            result = "not known to be retrieved" if piece.injected is None else "not retrieved"
        yield Text(f"{name}: {result}", "good" if piece.injected else "warning")
        if piece.text and (lengths is not SHORT or not piece.injected):
            yield lengths.cut(piece.text, lengths.evidence)


def _memories(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    retrieval = shown.outcome.retrieval
    if (why := figures.why_no_memories(shown.run, shown.outcome)) or retrieval is None:
        yield Text(why or "", "soft")
        return
    hits = figures.ranking(shown.run, shown.outcome)
    tokens = whole(retrieval.injected_tokens, UNKNOWN)
    yield Text(f"{len(retrieval.injected):,} of {len(hits):,} injected, {tokens} tokens", "soft")
    listed = figures.highlights(hits, lengths.hits or len(hits))
    yield from _hits(shown, listed, lengths)
    if len(listed) == len(hits):
        return
    more, ranks = counted(len(hits) - len(listed), "more hit"), {hit.rank for hit in listed}
    if lengths.has_every_hit:
        yield Details(more, "", list(_hits(shown, [hit for hit in hits if hit.rank not in ranks], lengths)))
    else:
        yield Text(f"[… {more}; show --full has all …]", "soft")


def _hits(shown: Shown, hits: Sequence[figures.Ranked], lengths: Lengths) -> Iterator[Block]:
    for hit in hits:
        score = ABSENT if hit.score is None else f"{hit.score:.3g}"
        yield (
            Text(f"#{hit.rank}  score {score}", "strong"),
            Text(f"  {hit.kind or 'source unknown'}", "soft"),
            *([Text("  EVIDENCE", "good")] if hit.evidence else ()),
            *([Text(f"  cut by {hit.cut}", "warning")] if hit.cut else ()),
        )
        yield lengths.cut(shown.text(hit) or "(no text on record)", lengths.memory, "soft" if hit.cut else "")


def _prompt(shown: Shown, lengths: Lengths) -> Iterator[Block]:
    if lengths.prompt == 0:
        return
    if why := figures.why_no_prompt(shown):
        yield Text(why, "soft")
    for message in figures.prompt(shown) or ():
        yield from (Text(message["role"], "strong"), lengths.cut(message["content"], lengths.prompt))


def as_json(every: Sequence[Shown]) -> dict[str, Any]:
    outcome = every[0].outcome
    return {
        "question_id": outcome.question.key,
        "conversation": outcome.conversation,
        "category": outcome.question.category,
        "labels": dict(outcome.question.labels),
        "question": outcome.question.text,
        "reference": outcome.question.reference,
        "rubric": list(outcome.question.rubric),
        "runs": [_run_as_json(shown) for shown in every],
    }


def _run_as_json(shown: Shown) -> dict[str, Any]:
    outcome = shown.outcome
    searched = outcome.retrieval is not None and shown.run.kind != "imported"
    memories = [asdict(hit) | {"text": shown.text(hit)} for hit in figures.ranking(shown.run, outcome)]
    return {
        "run": shown.run.name,
        "score": outcome.score.value if outcome.score else None,
        "passed": outcome.score.passed if outcome.score else None,
        "error": outcome.error,
        "evidence": [asdict(piece) for piece in figures.pieces(shown)],
        "memories": memories if searched else None,
        "injected_tokens": outcome.retrieval.injected_tokens if outcome.retrieval else None,
        "prompt": figures.prompt(shown),
        "answer": outcome.answer.text if outcome.answer else None,
        "findings": findings_of(outcome) or None,
        "attempts": list(map(asdict, outcome.attempts)),
        "verdicts": [asdict(each) for each in figures.graded(outcome)],
    }
