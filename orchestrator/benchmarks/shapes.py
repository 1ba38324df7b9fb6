"""Checking a published data set's records against their shape."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from orchestrator.benchmarks.files import Malformed

Shape = TypeVar("Shape", bound=BaseModel)
# Gold answers and ids are sometimes numbers.
Words = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]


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
