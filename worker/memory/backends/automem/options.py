"""What an AutoMem arm may say. The parameters of a recall are those of `automem/api/recall.py` in 0.16.1."""

from difflib import get_close_matches
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from models.sweep_file import Section

VERBATIM = 500  # Characters. A server with a model replaces a longer text by a summary.
MOST_HITS = 100  # The default of the server's RECALL_MAX_LIMIT.
_LONGEST = 2000
_REFUSED = {
    "memsweep keeps each search within its scope": (
        *("tags", "tag_mode", "tag_match", "exclude_tags"),
        *("scope_fallback", "expand_respect_tags", "priority_ids"),
    ),
    "memsweep sends the question": ("query", "queries", "embedding"),
    "use the arm's top_k, and options.recall_max_limit": ("limit", "per_query_limit"),
    "memsweep needs the best result first": ("sort", "order_by"),
    "use the arm's filters": ("start", "end", "time", "time_query"),
    "use the arm's min_score": ("min_score",),
    "use options.adaptive_floor": ("adaptive_floor",),
    "use current_only": ("state_mode",),
    "use expand_relations": ("expand", "expand_associations"),
    "use expand_entities": ("entity_expansion",),
    "use expansion_limit": ("relation_expansion_limit",),
}
_Share = Annotated[float, Field(ge=0, le=1)]


class RecallParameters(BaseModel):
    """The server ignores a name or a value that it does not know, so those that it knows are checked here."""

    model_config = ConfigDict(extra="allow", frozen=True)
    # Other names are for a newer server.
    __pydantic_extra__: dict[str, bool | int | float | str | list[str]] = Field(init=False)

    expand_relations: bool | None = None
    expand_entities: bool | None = None
    relation_limit: Annotated[int, Field(ge=1, le=200)] | None = None
    expansion_limit: Annotated[int, Field(ge=1, le=500)] | None = None
    expand_min_importance: _Share | None = None
    expand_min_strength: _Share | None = None
    recency_bias: Literal["on", "off", "auto"] | None = None
    auto_decompose: bool | None = None
    current_only: bool | None = None
    context: str | None = None
    context_tags: list[str] | None = None
    context_types: list[str] | None = None
    language: str | None = None
    active_path: str | None = None

    @model_validator(mode="after")
    def _check_other_names(self) -> "RecallParameters":
        for name in self.model_extra or ():
            for reason, names in _REFUSED.items():
                if name in names:
                    raise ValueError(f"{name} cannot be set; {reason}")
            if alike := get_close_matches(name, type(self).model_fields, 1, 0.9):
                raise ValueError(f"AutoMem would ignore {name}; write {alike[0]}")
        return self

    def as_query(self) -> dict[str, str | list[str]]:
        return {
            name: value if isinstance(value, str | list) else str(value).lower()
            for name, value in self.model_dump(exclude_none=True).items()
        }


class Options(Section):
    max_chars: Annotated[int, Field(ge=100, le=_LONGEST)] = VERBATIM
    settle_seconds: NonNegativeFloat = 1800
    adaptive_floor: bool = False
    type: Literal["Context", "Decision", "Habit", "Insight", "Pattern", "Preference", "Style", "auto"] = (
        "Context"
    )
    recall: RecallParameters = RecallParameters()
    recall_max_limit: PositiveInt = MOST_HITS
