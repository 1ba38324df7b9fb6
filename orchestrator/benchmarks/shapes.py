"""Checking a published data set's records against their shape."""

import math
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from orchestrator.benchmarks.files import Malformed

Shape = TypeVar("Shape", bound=BaseModel)


def _spelled(value: object) -> object:
    """Gold answers and ids are sometimes numbers. A data frame writes 3 as 3.0, and a gap as NaN."""
    if isinstance(value, float) and math.isfinite(value):
        return str(value).removesuffix(".0")
    return str(value) if type(value) is int else value


Words = Annotated[str, BeforeValidator(_spelled)]


def shaped(shape: type[Shape], value: object, *place: object) -> Shape:
    """Raises Malformed with the path to the first flaw, below `place`."""
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        flaw = {"missing": "it is missing", "model_type": "it must be an object"}.get(first["type"])
        flaw = flaw or first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        path = ".".join(map(str, (*place, *first["loc"])))
        raise Malformed(f"{path}: {flaw}" if path else flaw) from None
