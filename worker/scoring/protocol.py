"""What a protocol is: which verdicts an answer gets, how the judge is asked for each, and the score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import prompts
from models.benchmark import Question
from models.results import ORDER_ITEM, PASS_MARK, Score, Verdict
from worker.scoring import order, rubric, yes_no
from worker.scoring.checks import Check, are_checks, fama
from worker.scoring.model_free import lexical


@dataclass(frozen=True, slots=True)
class Protocol:
    description: str
    prompt: str = prompts.CURRENT["judge"]
    shape: type[rubric.Grade] = rubric.Grade  # Of the judge's reply.
    question_type: Callable[[Question], str] = lambda question: question.category  # As the prompt names it.
    # By question type, how `choice` words the item. Its one prompt serves every protocol.
    choice_items: Mapping[str, str] = field(default_factory=dict)
    by_phrase: str | None = None  # The category that passes by declining to answer, with no judge.
    by_order: str | None = None  # The category that scores by the order of its events.

    @property
    def half_credit(self) -> bool:
        return self.shape is not rubric.Decision

    def items(self, question: Question) -> list[int]:
        """Those that get a verdict."""
        items = list(range(len(question.rubric)))
        return [*items, ORDER_ITEM] if question.category == self.by_order else items

    def request(self, question: Question, item: int, answer: str) -> tuple[dict[str, str], type[Any]]:
        """The prompt's fields, and the shape of a reply that has a score and a reason."""
        if item == ORDER_ITEM:
            events = "\n".join(f"{number}. {event}" for number, event in enumerate(question.rubric, 1))
            return rubric.fields(question.text, events, answer), order.matches_among(len(question.rubric))
        kind = self.question_type(question)
        return rubric.fields(question.text, self._text(question, item), answer, kind), self.shape

    def grade_without_model(self, question: Question, item: int, answer: str) -> Verdict:
        if not self.half_credit and self.question_type(question) in (self.by_phrase, "abstention"):
            return yes_no.by_phrase(item, answer)
        return self.match_words(item, self._text(question, item), answer)

    def match_words(self, item: int, criterion: str, answer: str) -> Verdict:
        found = lexical(item, criterion, answer)
        return replace(found, score=0.0) if not self.half_credit and found.score == 0.5 else found

    def as_expected(self, question: Question, verdict: Verdict) -> Verdict:
        """The judge answers a check without knowing what is expected, which may be no."""
        if (
            are_checks(question.rubric)
            and verdict.score is not None
            and Check.of(question.rubric[verdict.item]).expected == "no"
        ):
            return replace(verdict, score=1 - verdict.score)
        return verdict

    def _text(self, question: Question, item: int) -> str:
        return Check.of(question.rubric[item]).text if are_checks(question.rubric) else question.rubric[item]

    def score(self, verdicts: Sequence[Verdict], question: Question | None = None) -> Score | None:
        """None unless every item was graded. A verdict on the order of events replaces the others."""
        grades = {verdict.item: verdict.score for verdict in verdicts if verdict.score is not None}
        if not grades or len(grades) < len(verdicts):
            return None
        value = grades.get(ORDER_ITEM, sum(grades.values()) / len(grades))
        if question and are_checks(question.rubric):
            value = fama(question.rubric, grades)
        return Score(value, value >= PASS_MARK)
