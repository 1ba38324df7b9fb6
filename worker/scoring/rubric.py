"""BEAM's `rubric` protocol: each item is graded on its own, and a question scores their mean."""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from models.results import ORDER_ITEM, PASS_MARK, Score, Verdict

GRADES = (0, 0.5, 1)
# The line ends that JSON leaves as they are.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def _number(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or float(value) not in GRADES:
        raise ValueError("a score is 0, 0.5 or 1")
    return float(value)


class Grade(BaseModel):
    reason: str  # First, so that the model gives its reason before its score.
    score: Annotated[float, BeforeValidator(_number), Field(json_schema_extra={"enum": [*GRADES]})]


def fields(question: str, item: str, answer: str, type: str = "") -> dict[str, str]:
    # As a JSON string, an answer can neither end its own quotation nor start a line of the prompt.
    quoted = json.dumps(answer, ensure_ascii=False).translate(_LINE_ENDS)
    return {"question": question, "item": item, "answer": quoted, "type": type}


def score(verdicts: Sequence[Verdict]) -> Score | None:
    """None unless every item was graded. A verdict on the order of events stands in for the items."""
    grades = [verdict.score for verdict in verdicts if verdict.score is not None]
    if not grades or len(grades) < len(verdicts):
        return None
    order = next((verdict.score for verdict in verdicts if verdict.item == ORDER_ITEM), None)
    mean = sum(grades) / len(grades) if order is None else order
    return Score(mean, mean >= PASS_MARK)
