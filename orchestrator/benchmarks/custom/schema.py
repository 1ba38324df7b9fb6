"""The keys of a user's records. A field's description completes the message for a wrong or missing value."""

import json
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import ErrorDetails

from models.errors import cause_of
from orchestrator.files.text import is_too_deep


def _embedded(value: object) -> object:
    """A cell may hold a list or an object as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            if not is_too_deep(inner := json.loads(value, parse_float=str)):
                return inner
    return value


def _as_list(value: object) -> object:
    value = _embedded(value)
    return [value] if isinstance(value, dict) else value


_Single = str | bool | int | float | Decimal | datetime | date | time | None
_Part = str | bool | int | dict[str, Any]
_List = Annotated[list[Any], BeforeValidator(_as_list), Field(description="a list")]
_Text = Annotated[_Single, Field(description="one text. Several things to look for go in a rubric")]
_Texts = Annotated[
    _Single | list[_Single], BeforeValidator(_embedded), Field(description="a text, or a list of texts")
]


class Record(BaseModel):
    """A field of type Any is checked where it is read as an id, a date, a number or a truth value."""

    # The other keys are kept, so that the user can be warned of them.
    model_config = ConfigDict(extra="allow", loc_by_alias=False)


class Conversation(Record):
    id: Any = Field(None, validation_alias=AliasChoices("id", "conversation_id"))
    messages: _List = Field(description='a list. A record is a conversation: {"id": ..., "messages": [...]}')
    questions: Annotated[Any, BeforeValidator(_as_list)] = []  # Not read if a sheet has the questions.
    success: Any = None
    latency: Any = None
    cost: Any = None
    tokens: Any = None
    slice: Any = Field(None, validation_alias=AliasChoices("slice", "category"))


class Message(Record):
    id: Any = Field(None, validation_alias=AliasChoices("id", "message_id"))
    role: str = Field(description='a text, such as "user"')
    content: _Part | list[_Part] = Field(
        [],
        validation_alias=AliasChoices("content", "text"),
        description='a text, or a list of parts such as {"type": "text", "text": "..."}',
    )
    tool_calls: _List = []
    function_call: Any = None
    name: Any = Field(None, validation_alias=AliasChoices("name", "speaker"))
    time: Any = Field(None, validation_alias=AliasChoices("time", "timestamp", "created_at", "date"))
    session: Any = Field(None, validation_alias=AliasChoices("session", "session_id"))


class Question(Record):
    id: Any = Field(None, validation_alias=AliasChoices("id", "question_id"))
    conversation: Any = Field(None, validation_alias=AliasChoices("conversation", "conversation_id"))
    question: _Text = None
    answer: _Text = None
    rubric: _Texts = None
    category: Any = None
    labels: Annotated[_Single | list[_Single] | dict[str, Any], BeforeValidator(_embedded)] = Field(
        None, description="an object, or texts such as team=billing"
    )
    evidence: _Texts = None
    notes: Annotated[None, BeforeValidator(lambda _: None)] = None  # For people, whatever it holds.


def explain(shape: type[BaseModel], error: ErrorDetails) -> str:
    key = str(error["loc"][0]) if error["loc"] else "a key"
    if key not in shape.model_fields:
        return f"{key}: {cause_of(error)}."
    problem = f"it has no {key}, which" if error["type"] == "missing" else key
    return f"{problem} must be {shape.model_fields[key].description}."
