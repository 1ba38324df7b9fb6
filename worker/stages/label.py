"""The label stage: a model puts each item of a conversation in one of its classes, or writes a question."""

import json
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, create_model

from models.results import Label
from models.store.content import labels
from models.store.content.labels import Item
from worker.execution.job import Job, gather_or_cancel
from worker.execution.model_calls import ask
from worker.faults import Failure


async def label(job: Job) -> None:
    items = await job.read(labels.open_items, job.id)
    job.done = job.work.total - len(items)

    async def label_item(item: Item) -> Label:
        try:
            found = await _ask(job, item)
        except Failure as failure:
            found = Label(None, error=str(failure), usage=failure.usage)
        await job.write(labels.save, job.id, item.key, found)
        job.done += 1
        return found

    for found in await gather_or_cancel(map(label_item, items)):
        if found.error:
            raise Failure(found.error)


async def _ask(job: Job, item: Item) -> Label:
    model, fields = job.settings.judge.judge, dict(item.fields)
    if not item.choices:
        written, usage = await ask(job, "writer", model, fields, Written)
        return Label("written", json.dumps(written.model_dump()), usage=usage)
    reply, usage = await ask(job, "judge", model, fields, _shape(item.choices))
    return Label(reply.label, reply.reason, usage=usage)


class Written(BaseModel):
    evidence: list[int]  # First, so that the question is about the messages that the model chose.
    question: str
    answer: str


class _Choice(BaseModel):
    reason: str  # First, so that the model gives its reason before its label.
    label: str


@cache
def _shape(choices: tuple[str, ...]) -> type[_Choice]:
    def known(value: str) -> str:
        if value not in choices:
            raise ValueError("it is none of the choices")
        return value

    among: Any = Annotated[str, AfterValidator(known), Field(json_schema_extra={"enum": [*choices]})]
    return create_model("Choice", __base__=_Choice, label=(among, ...))
