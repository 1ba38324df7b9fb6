"""The sweep file's schema: what a user may write. `models.settings` holds what a run keeps of it."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from models.benchmark import Unit


def _name(value: str) -> str:
    value = unicodedata.normalize("NFC", value)
    if not (value[:1].isalnum() and all(letter.isalnum() or letter in "._-" for letter in value)):
        raise ValueError(
            "a name starts with a letter or digit and holds only letters, digits, '.', '_' and '-'"
        )
    return value


def _url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("an address starts with http:// or https://, then names a host")
    if parts.username or parts.password or parts.query:
        raise ValueError("an address is stored, so it may hold no login or query; use api_key_env for a key")
    return value.rstrip("/")


def _model_url(value: str) -> str:
    """Azure's portal gives the whole address of a call, with `?api-version=`."""
    address, mark, query = value.partition("?")
    if not re.fullmatch(r"api-version=[\w.-]+", query):
        address, mark, query = value, "", ""
    return re.sub("/(chat/completions|embeddings)$", "", _url(address)) + mark + query


def _variable(value: str) -> str:
    if not value.isidentifier():
        raise ValueError("give the name of an environment variable, not the key itself")
    return value


def _quoted(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("put it in quotes, since as numbers 1.10 and 1.1 are the same")
    return value


def _pattern(value: str) -> str:
    try:
        matches_nothing = re.search(value, "") is not None
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    if matches_nothing and re.search(value, "x"):
        raise ValueError("it matches every message")
    return value


def _several(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


Name = Annotated[str, AfterValidator(_name)]
Url = Annotated[str, AfterValidator(_url)]
ModelUrl = Annotated[str, AfterValidator(_model_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Word = Annotated[str, AfterValidator(lambda text: text.strip().casefold())]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Strategy = Literal["raw", "facts", "hybrid", "native"]
Control = Literal["none", "full", "oracle", "swapped", "planted", "stale", "poisoned"]
HANDED = ("none", "full", "oracle")  # Controls whose context the harness chooses, with no memory system.
ALTERING = ("swapped", "planted", "stale", "poisoned")  # Controls that ingest conversations of their own.
Shares = dict[Literal["raw", "facts"], Annotated[float, Field(ge=0, le=1)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Columns(Section):
    """The names of a table's columns, where the usual ones do not fit."""

    conversation: str | None = None
    role: str | None = None
    content: str | None = None
    time: str | None = None


class BenchmarkSection(Section):
    name: str
    path: Path | None = None
    questions: Path | None = None
    columns: Columns | None = None
    group_by: Annotated[str, Field(min_length=1)] | None = None
    errata: Path | None = None
    tiers: Names = ()
    conversations: Annotated[str | None, BeforeValidator(_joined)] = None
    categories: Names = ()
    sample: PositiveInt | None = None
    seed: int = 0

    @property
    def has_tasks(self) -> bool:
        return self.name.strip().casefold() == "tasks"


class Filters(Section):
    drop_roles: Names | None = None
    drop_patterns: Annotated[tuple[Pattern, ...], BeforeValidator(_several)] | None = None
    min_messages: NonNegativeInt | None = None
    min_chars: NonNegativeInt | None = None


class Price(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Access(Section):
    """How an endpoint is reached. None of it can alter a result, so it may change under a sweep."""

    api_key_env: Variable | None = None
    rpm: PositiveFloat | None = None
    tpm: PositiveFloat | None = None
    concurrency: PositiveInt | None = None
    timeout: PositiveFloat = 300


class ModelSection(Access):
    model: Annotated[str, Field(min_length=1)] | None = None
    base_url: ModelUrl | None = None
    context_length: PositiveInt | None = None
    price: Price | None = None
    params: dict[str, JsonValue] = {}


class RoleSection(ModelSection):
    prompt: Path | None = None


class JudgeSection(RoleSection):
    protocol: Word | None = None  # None is the benchmark's. Freezing checks the name.
    method: Literal["choice", "reasoned"] | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    reuse_verdicts: bool = True


class EmbeddingPrice(Price):
    output: NonNegativeFloat = 0


class EmbedderSection(ModelSection):
    price: EmbeddingPrice | None = None
    query_prefix: str = ""
    text_prefix: str = ""
    pooling: Literal["mean", "cls"] = "mean"


class MeterSection(Access):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    base_url: ModelUrl | None = None
    price: Price | None = None
    embedding_price: EmbeddingPrice | None = None
    idle_seconds: Annotated[float, Field(ge=1, le=600)] = 1


class AgentSection(Section):
    command: Annotated[str, Field(min_length=1)] | None = None
    repairs: Annotated[int, Field(ge=0, le=20)] = 3
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    network: bool = False
    mounts: Annotated[tuple[Path, ...], BeforeValidator(_several)] = ()
    variables: Annotated[tuple[Variable, ...], BeforeValidator(_listed)] = ()
    meter: MeterSection | None = None
    timeout: PositiveFloat = 300
    memory_mb: PositiveInt = 2048
    concurrency: PositiveInt = 8


class JudgeFile(Section):
    """A sweep file, of which only the judge, the name and the benchmark's name are needed."""

    model_config = ConfigDict(extra="ignore")
    name: str | None = None
    benchmark: dict[str, object] = {}
    judge: JudgeSection = JudgeSection()


class ArmSection(Access):
    extends: str | None = None  # Reading the file resolves it.
    control: Control | None = None
    plants: Path | None = None
    backend: str = "builtin"
    url: Url | None = None
    version: Annotated[str | None, BeforeValidator(_quoted)] = None
    options: dict[str, JsonValue] = {}  # The backend checks them.
    meter: MeterSection | None = None
    keep_memories: bool | None = None
    delete_scope: bool = False
    allow_empty: bool = False
    max_fallback_share: Annotated[float, Field(gt=0, le=1)] | None = None
    strategy: Strategy = "raw"
    unit: Unit = "pair"
    filters: Filters | None = None  # In place of the sweep's.
    search: Literal["bm25", "embeddings", "fusion"] = "bm25"
    top_k: PositiveInt = 100
    min_score: float | None = None
    context_tokens: PositiveInt | None = None
    max_share: Shares = {}
    answer_after: Literal["conversation", "all"] = "conversation"
    embedder: EmbedderSection = EmbedderSection()
    extractor: RoleSection = RoleSection()
    answerer: RoleSection = RoleSection()


class SweepFile(Section):
    name: Name
    repeats: PositiveInt = 1
    budget_usd: NonNegativeFloat | None = None
    outage_minutes: NonNegativeFloat = 20
    keep_memories: bool = False
    reuse: str | None = None  # A sweep or a baseline, which submitting looks up.
    benchmark: BenchmarkSection
    filters: Filters = Filters()
    answerer: RoleSection = RoleSection()
    judge: JudgeSection = JudgeSection()
    agent: AgentSection = AgentSection()
    extractor: RoleSection = RoleSection()
    embedder: EmbedderSection = EmbedderSection()
    arms: Annotated[dict[Name, ArmSection], Field(min_length=1)] = {"raw": ArmSection()}
