"""A run's frozen settings: all that a worker needs to know, with prompt texts in place of file names.

Stored settings are read through these classes, so a field added later needs a default that keeps
the earlier behaviour.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import JsonValue

from models.benchmark import Unit
from models.sweep_file import Access, Control, Filters, Price, Section, Shares, Strategy

Stage = Literal["ingest", "answer", "judge", "cleanup", "label"]
STAGES: tuple[Stage, ...] = ("ingest", "answer", "judge")  # Those that a score depends on.
# Every kind of shard, and what its progress counts.
UNITS = {
    "ingest": "chunks",
    "answer": "questions",
    "judge": "rubric items",
    "cleanup": "conversations",
    "label": "items",
}
MODEL_FREE = {"answerer": "extractive", "judge": "lexical"}
NO_MODEL = "(none)"  # The answerer and the judge of a run that only searches.
OWN_AGENT, TESTS = "(agent)", "(tests)"  # The answerer of a task that a command solves, and any task's judge.
CODE_WORDS = "(code words)"  # The judge of the control `stale`.
UNKNOWN = "unknown"  # The value of a setting that an imported run does not tell.
LOCAL = "local:"
DEFAULT_CONTEXT = 8192
JUDGING = ("judge.", "protocol", "order_prompt")  # How the names of the judge's settings start.
_MAY_CHANGE = (
    *("access", "price", "listed", "reuse_verdicts", "imported", "untold", "wrong_gold"),
    *("keep_memories", "delete_scope", "allow_empty", "max_fallback_share", "meter"),
    *("settle_seconds", "concurrency", "hidden"),
)


def digest(*parts: object) -> str:
    """A stable 128-bit name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


class Prompt(Section):
    name: str
    text: str
    shipped: bool = False

    @property
    def hash(self) -> str:
        return digest(self.text)[:12]


@dataclass(frozen=True, slots=True)
class RateLimits:
    """Requests and tokens per minute. None is no known limit."""

    rpm: float | None = None
    tpm: float | None = None

    def __str__(self) -> str:
        amounts = {"tokens": self.tpm, "requests": self.rpm}
        known = [f"{limit:,.0f} {kind}" for kind, limit in amounts.items() if limit]
        return f"{' and '.join(known)} per minute"


class Listed(Section):
    """A model's entry in the table of genai-prices."""

    provider: str
    name: str
    guessed: bool  # The table does not know the address, so the provider is the model's maker.


class Model(Section):
    """A model in one role. A model-free answerer or judge has no address and no prompt."""

    name: str
    base_url: str | None = None
    params: dict[str, JsonValue] = {}
    context_length: int | None = None
    prompt: Prompt | None = None
    price: Price | None = None
    listed: Listed | None = None  # Set where `price` is a list price. Each reply is then priced by the table.
    access: Access = Access()
    method: Literal["choice"] | None = None  # A judge's. None is "reasoned".
    threshold: float | None = None  # For `choice`. None is the one that the shipped cases give.

    @property
    def is_model_free(self) -> bool:
        return self.name in (*MODEL_FREE.values(), NO_MODEL, OWN_AGENT, TESTS, CODE_WORDS)

    @property
    def is_local(self) -> bool:
        return self.name.startswith(LOCAL)


class Embedder(Model):
    context_length: int
    query_prefix: str | None = None
    text_prefix: str | None = None
    pooling: Literal["cls"] | None = None  # None is the mean of the tokens.


class Meter(Section):
    """Where a backend's own model calls are forwarded to. Each call names its model itself."""

    chat: Model
    embeddings: Model
    port: int | None = None  # None for a backend inside the worker, which has a private meter.
    idle_seconds: float = 1  # With no call for this long, the server counts as idle.


class BackendSettings(Section):
    name: str
    url: str | None = None
    version: str | None = None
    options: dict[str, JsonValue] = {}
    api: Prompt | None = None  # A description, as JSON. As with a prompt, only its text counts.
    delete_scope: bool = False
    settle_seconds: float | None = None  # The option of that name, kept apart so that it is in no key.
    access: Access = Access()
    meter: Meter | None = None


class IngestSettings(Section):
    backend: BackendSettings
    strategy: Strategy
    unit: Unit = "pair"
    extractor: Model | None = None
    embedder: Embedder | None = None
    filters: Filters | None = None
    keep_memories: bool = False
    max_fallback_share: float | None = None

    @property
    def calls_models(self) -> bool:
        return bool(self.extractor or self.embedder or self.backend.meter)


class Agent(Section):
    """How tasks are attempted and tested. The sweep file's `[agent]` has the same keys."""

    repairs: int
    sandbox: Literal["bubblewrap", "none"]
    timeout: float
    memory_mb: int
    concurrency: int
    hidden: str  # The tasks' folder.
    command: str | None = None  # None is the answerer.
    files: str | None = None  # A digest of the mounts that are files.
    network: bool = False
    mounts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    meter: Meter | None = None


class AnswerSettings(Section):
    answerer: Model
    top_k: int
    search: Literal["embeddings", "fusion"] | None = None  # None is the backend's own: BM25, for builtin.
    min_score: float | None = None
    context_tokens: int | None = None
    max_share: Shares = {}
    answer_after: Literal["conversation", "all"] = "conversation"
    allow_empty: bool = False
    control: Control | None = None
    plants: Prompt | None = None  # A user's own table for `stale` or `poisoned`, as JSON.
    seed: int | None = None  # For those two controls. None is 0.
    agent: Agent | None = None  # Set where the questions are tasks.


class JudgeSettings(Section):
    judge: Model
    protocol: str = "rubric"
    order_prompt: Prompt | None = None
    reuse_verdicts: bool = True


class RunSettings(Section):
    benchmark: str
    ingest: IngestSettings
    answer: AnswerSettings
    judge: JudgeSettings
    imported: bool = False
    untold: tuple[str, ...] = ()  # Settings that an imported run does not record. They hold placeholders.
    wrong_gold: tuple[str, ...] | None = None  # Question ids from an errata file. Only reports read them.

    @property
    def retrieval_only(self) -> bool:
        return self.answer.answerer.name == NO_MODEL

    @property
    def has_judge(self) -> bool:
        """Whether the sweep's `[judge]` scores it."""
        return self.judge.judge.name not in (NO_MODEL, TESTS, CODE_WORDS)

    def with_roles_of(self, other: "RunSettings") -> "RunSettings":
        """With the other's answerer and judge."""
        answer = self.answer.model_copy(
            update={"answerer": other.answer.answerer, "agent": other.answer.agent}
        )
        return self.model_copy(update={"answer": answer, "judge": other.judge})

    @property
    def models(self) -> dict[str, Model]:
        """The models in use, by role."""
        roles = {
            "extractor": self.ingest.extractor,
            "embedder": self.ingest.embedder,
            "answerer": self.answer.answerer,
            "judge": self.judge.judge,
        }
        return {role: model for role, model in roles.items() if model is not None}


def essentials(settings: Section) -> dict[str, Any]:
    """The settings that can alter a result, under the names that the sweep file gives them."""
    untold = settings.untold if isinstance(settings, RunSettings) else ()
    return dict(_flatten(settings, "")) | dict.fromkeys(untold, UNKNOWN)


def _flatten(section: Section, prefix: str) -> Iterator[tuple[str, Any]]:
    for field, value in section:
        if field in _MAY_CHANGE or value is None or value == {}:
            continue
        if isinstance(value, Prompt):
            yield prefix + field, value.hash
        elif isinstance(value, Section):
            yield from _flatten(value, f"{field}." if isinstance(value, Model | Agent) else prefix)
        elif field == "name":
            yield (f"{prefix}model" if isinstance(section, Model) else "backend"), value
        else:
            yield prefix + field, value


def differences(old: Section, new: Section) -> dict[str, tuple[Any, Any]]:
    """Each setting that can alter a result and is not the same in both, with its two values."""
    before, after = essentials(old), essentials(new)
    names = [name for name in before | after if before.get(name) != after.get(name)]
    return {name: (before.get(name), after.get(name)) for name in names}


def is_after_search(setting: str) -> bool:
    """Whether a name from `essentials` is the answerer's or the judge's."""
    return setting.startswith(("answerer.", "agent.", *JUDGING))


_NEVER_RECORDED = ("strategy", "unit", "answerer.prompt", "answer_after", "judge.prompt", "protocol")
_PLACEHOLDER_TOP_K = 100


def partly_known(
    benchmark: str | None = None,
    answerer: str | None = None,
    judge: str | None = None,
    top_k: int | None = None,
) -> RunSettings:
    """For a run that memsweep did not make. `essentials` gives every other setting as unknown."""
    return RunSettings(
        benchmark=benchmark or UNKNOWN,
        ingest=IngestSettings(backend=BackendSettings(name=UNKNOWN), strategy="native"),
        answer=AnswerSettings(answerer=Model(name=answerer or UNKNOWN), top_k=top_k or _PLACEHOLDER_TOP_K),
        judge=JudgeSettings(judge=Model(name=judge or UNKNOWN)),
        imported=True,
        untold=_NEVER_RECORDED if top_k else (*_NEVER_RECORDED, "top_k"),
    )
