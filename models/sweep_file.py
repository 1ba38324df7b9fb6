"""The sweep file's schema."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class BenchmarkSection(Section):
    name: str
    path: Path | None = None
    tiers: tuple[str, ...] = ()
    conversations: str | None = None
    categories: tuple[str, ...] = ()
    sample: PositiveInt | None = None
    seed: int = 0
