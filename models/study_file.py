"""The study file's schema, of hypotheses and controls, and the plan that registering makes of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, JsonValue, PositiveInt, model_validator

from models.sweep_file import ALTERING, Name, Section

Rate = Annotated[float, Field(ge=0, le=1)]
Metric = Literal["pass_rate", "mean_score", "recall"]


class Hypothesis(Section):
    base: Name
    candidate: Name
    predict: Literal["better", "worse"]
    metric: Metric = "pass_rate"
    category: str | None = None
    tier: str | None = None

    @model_validator(mode="after")
    def _two_arms(self) -> Self:
        if self.base == self.candidate:
            raise ValueError("base and candidate are the same arm")
        return self


class Bounds(Section):
    at_least: Rate | None = None
    at_most: Rate | None = None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.at_least and self.at_most in (None, 1):
            raise ValueError("it could never fail. Give at_least above 0, or at_most below 1")
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise ValueError("it could never pass, since at_least is above at_most")
        return self

    def contain(self, value: float) -> bool:
        value = round(value, 12)  # A mean that is exactly at its bound must not miss it by rounding.
        return (self.at_least or 0) <= value <= (1 if self.at_most is None else self.at_most)


class ArmControl(Section):
    pass_rate: Bounds | None = None
    mean_score: Bounds | None = None
    recall: Bounds | None = None
    category: str | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if not any(self.bounds()):
            raise ValueError("it needs a threshold, such as pass_rate = { at_most = 0.2 }")
        return self

    def bounds(self) -> Iterator[tuple[Metric, Bounds]]:
        return ((metric, found) for metric in get_args(Metric) if (found := getattr(self, metric)))


class FidelityLimits(Section):
    min_reproduced: Rate = 0.9
    max_added: Rate = 0.1
    similarity: Annotated[float, Field(gt=0, le=1)] = 0.8

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.min_reproduced == 0 and self.max_added == 1:
            raise ValueError("with these two thresholds no replay could fail")
        return self


class FidelityControl(FidelityLimits):
    production: Path
    tier: str | None = None


class StudyFile(Section):
    min_scored: Annotated[float, Field(gt=0, le=1)] = 0.95
    hypotheses: Annotated[dict[Name, Hypothesis], Field(min_length=1)]
    controls: dict[Name, ArmControl] = {}  # By arm.
    fidelity: dict[Name, FidelityControl] = {}  # By arm.


class AskedConversation(Section):
    hash: str  # Of the conversation's messages and questions.
    questions: tuple[str, ...]


class RegisteredPlan(Section):
    """A study with all that its sweep will run. Stored plans are read through this class."""

    sweep: Name
    repeats: PositiveInt
    study: StudyFile  # Its paths are relative to the plan's file.
    productions: dict[str, str]  # By arm, the hash of what production stored.
    arms: dict[str, dict[str, JsonValue]]  # The settings that can alter a result, with prompts as hashes.
    # By tier and conversation. "benchmark" is the data as it is, and the others are controls' forms of it.
    data: dict[str, dict[str, dict[str, AskedConversation]]]

    @property
    def tiers(self) -> list[str]:
        return list(next(iter(self.data.values())))

    def sample(self, arm: str, tier: str) -> dict[str, AskedConversation]:
        return self.data[data_form(self.arms[arm].get("control"))][tier]


def data_form(control: object) -> str:
    return str(control) if control in ALTERING else "benchmark"
