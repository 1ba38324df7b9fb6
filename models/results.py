"""What the stages produce, and a run's results as they are read back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from models.benchmark import Question
from models.filters import Tally
from models.memory import Cut, Kind
from models.settings import STAGES, RunSettings, Stage

# A run was measured by memsweep, imported from another harness, or only has a model label items.
RunKind = Literal["measured", "imported", "labels"]
NOT_STORED = 0  # The id of a run that was read from a file, and is in no database.
PASS_MARK = 0.5
LABELS = "(labels)"  # The tier of a run that labels items, and scores nothing.
NOT_FORWARDED = "(not forwarded)"  # In place of a model, for calls that the meter did not pass on.
ORDER_ITEM = -1  # The verdict on the order of events, which is no rubric item's.
ORDER_NAME = "(the order of events)"


@dataclass(frozen=True, slots=True)
class Usage:
    """What model calls took. The default is no call at all; None is unknown."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0
    latency_ms: float | None = 0.0
    served: tuple[str, ...] = ()  # The models that replied, as the replies name them.
    changes: tuple[str, ...] = ()  # How the requests differed from the settings: see `worker.llm.dialect`.

    def __add__(self, other: "Usage") -> "Usage":
        def plus(name: str) -> Any:
            mine, theirs = getattr(self, name), getattr(other, name)
            return None if mine is None or theirs is None else mine + theirs

        return Usage(
            self.calls + other.calls,
            plus("input_tokens"),
            plus("output_tokens"),
            plus("cost_usd"),
            plus("latency_ms"),
            tuple(sorted({*self.served, *other.served})),
            tuple(sorted({*self.changes, *other.changes})),
        )


@dataclass(frozen=True, slots=True)
class Metered:
    """A backend's own calls to one model in one stage. Tokens and cost are the sums of what is known."""

    stage: Stage | Literal["discarded"]  # The last is work that had to be done again.
    model: str
    calls: int  # Those that the provider served, or may have.
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unknown_cost: int  # Calls that `cost_usd` leaves out.
    failed: int  # Calls for which the backend got an error, or no reply.
    delayed: int  # Calls that waited in the meter, for a rate limit or the budget.


@dataclass(frozen=True, slots=True)
class Extraction:
    """What the extractor made of a chunk: facts, or the reason for storing it raw."""

    chunk: int
    facts: tuple[str, ...] | None
    fallback: str | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Retrieved:
    """A hit without its text, which `ref` finds among the ingest's memories."""

    ref: str
    score: float | None
    cut: Cut | None
    kind: Kind | None
    tokens: int
    sources: tuple[int, ...] | None


@dataclass(frozen=True, slots=True)
class Retrieval:
    hits: tuple[Retrieved, ...]  # Best first.
    latency_ms: float
    hits_known: bool = True  # An imported search may give only its latency.
    in_flight: int | None = None  # Requests at the backend while this one was, itself included.
    times: int = 1  # A search is made again if it was timed behind others.

    @property
    def injected(self) -> tuple[Retrieved, ...]:
        return tuple(hit for hit in self.hits if hit.cut is None)

    @property
    def injected_tokens(self) -> int | None:
        return sum(hit.tokens for hit in self.injected) if self.hits_known else None


@dataclass(frozen=True, slots=True)
class Answer:
    """Either a text or the cause of there being none."""

    text: str | None
    error: str | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class TaskAttempt:
    """One turn of an agent, and the test after it. Number 0 is the log of why a task is unscored."""

    number: int
    diff: str = ""
    log: str = ""  # What the agent printed.
    usage: Usage = Usage()  # Its latency is the agent's whole turn.
    passed: bool | None = None  # None until it is tested.
    output: str = ""
    test_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Verdict:
    """On one rubric item: either a score with its reason, or the cause of there being none."""

    item: int
    score: float | None
    reason: str | None = None
    error: str | None = None
    usage: Usage = Usage()
    fingerprint: str | None = None
    probability: float | None = None  # That the answer earns credit, if the judge's method is `choice`.
    findings: Mapping[str, str | bool | None] | None = None  # What became of a control's code words.


@dataclass(frozen=True, slots=True)
class Label:
    """A model's label with its reason, or the cause of there being none."""

    label: str | None
    reason: str | None = None
    error: str | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """All that decides a judge's verdicts, as far as it can be known."""

    hash: str
    facts: Mapping[str, str]
    deterministic: bool

    @property
    def threshold(self) -> float | None:
        return float(self.facts["threshold"]) if "threshold" in self.facts else None


@dataclass(frozen=True, slots=True)
class Score:
    value: float
    passed: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    """One question of one run. It is scored, or failed (`error` says why), or still to come."""

    conversation: str
    question: Question
    retrieval: Retrieval | None = None
    answer: Answer | None = None
    verdicts: tuple[Verdict, ...] = ()
    score: Score | None = None
    error: str | None = None  # "stage: cause". Bundles and exports hold this text.
    attempts: tuple[TaskAttempt, ...] = ()

    @property
    def stage(self) -> Stage | None:
        return next((stage for stage in STAGES if (self.error or "").startswith(f"{stage}: ")), None)

    @property
    def cause(self) -> str | None:
        return self.error.removeprefix(f"{self.stage}: ") if self.error and self.stage else self.error


@dataclass(frozen=True, slots=True)
class Ingest:
    """One conversation of one run."""

    conversation: str
    complete: bool
    chunks: int  # Written to the backend.
    write_ms: float
    memories: Mapping[str, int] = field(default_factory=dict)  # By kind; "unknown" where untraced.
    extractions: tuple[Extraction, ...] = ()
    notes: tuple[str, ...] = ()  # What a reader should know of the backend.
    census: tuple[Tally, ...] = ()
    embeddings: tuple[Usage, ...] = ()  # The calls to a hosted embedder, for its memories.
    query_embeddings: tuple[Usage, ...] = ()  # And for its questions.
    warnings: tuple[str, ...] = ()  # What the backend did that puts the scores in doubt.
    chunks_without_memories: int | None = None  # Chunks of which a `native` backend made no memory.
    # For its ingest, searches and clean-up. A server's calls are spread over the conversations then at work.
    metered: tuple[Metered, ...] = ()
    is_metered: bool = False  # It had a meter from its first write.
    tokens: int | None = None  # The conversation's length, if ingesting it can cost anything.


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    sweep: str
    arm: str
    tier: str
    repeat: int
    settings: RunSettings

    @property
    def name(self) -> str:
        return f"{self.sweep}/{self.arm}/{self.tier}/{self.repeat}"

    @property
    def kind(self) -> RunKind:
        if self.tier == LABELS:
            return "labels"
        return "imported" if self.settings.imported else "measured"

    @property
    def is_stored(self) -> bool:
        return self.id != NOT_STORED


@dataclass(frozen=True, slots=True)
class RunResults:
    run: Run
    outcomes: tuple[Outcome, ...]  # In the benchmark's order.
    ingests: tuple[Ingest, ...]
    fingerprints: tuple[Fingerprint, ...] = ()  # Of its verdicts. More than one is a mix.
    digests: Mapping[str, str] = field(default_factory=dict)  # Of each conversation that was ingested.

    def count_unfinished(self) -> int:
        """The questions that have neither failed nor gone through all the run's stages."""
        only_searches = self.run.settings.retrieval_only
        return sum(
            not (each.error or (each.retrieval if only_searches else each.score)) for each in self.outcomes
        )
