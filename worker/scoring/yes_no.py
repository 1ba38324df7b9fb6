"""The `locomo` and `longmemeval` protocols: one yes or no for the whole answer."""

from dataclasses import replace
from typing import Annotated

from pydantic import BeforeValidator, Field

from models.benchmark import Question
from models.results import Verdict
from worker.scoring.baselines import lexical
from worker.scoring.rubric import Grade

ADVERSARIAL = "adversarial"  # LoCoMo's category 5.
_DECLINING = ("not mentioned", "no information available")


def _number(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or float(value) not in (0, 1):
        raise ValueError("a score is 0 or 1")
    return float(value)


class Decision(Grade):
    score: Annotated[float, BeforeValidator(_number), Field(json_schema_extra={"enum": [0, 1]})]


def is_abstention(key: str) -> bool:
    """LongMemEval marks in the id a question that its history does not answer."""
    return key.endswith("_abs")


def question_type(question: Question, protocol: str) -> str:
    return "abstention" if protocol == "longmemeval" and is_abstention(question.key) else question.category


def needs_no_judge(question: Question, protocol: str) -> bool:
    return protocol == "locomo" and question.category == ADVERSARIAL


def declines(answer: str) -> bool:
    return any(phrase in answer.lower() for phrase in _DECLINING)


def by_phrase(item: int, answer: str) -> Verdict:
    found = declines(answer)
    phrases = (" or " if found else " nor ").join(f'"{phrase}"' for phrase in _DECLINING)
    return Verdict(item, float(found), f"The answer has {'' if found else 'neither '}{phrases}.")


def by_words(question: Question, protocol: str, item: int, answer: str) -> Verdict:
    """The lexical baseline, with no half credit."""
    if question_type(question, protocol) == "abstention":
        return by_phrase(item, answer)
    found = lexical(item, question.rubric[item], answer)
    return found if found.score is None else replace(found, score=float(found.score == 1))
