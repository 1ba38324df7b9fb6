"""Having a model label items on the workers, under the limiter and the ledger, as a sweep of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

import prompts
from models.errors import BadInput
from models.results import LABELS, Label, Run
from models.settings import JudgeSettings, Model, Prompt, digest, essentials, partly_known
from models.store.content import labels
from models.store.content.labels import Item
from models.store.queue import locks, plans, shards, status, sweeps
from models.store.queue.plans import Part, Step, Subject
from orchestrator.infrastructure import connections
from orchestrator.operations.waiting import queue_and_wait
from orchestrator.planning.steps import queue_for
from orchestrator.rendering.console import say


@dataclass(frozen=True, slots=True)
class Task:
    name: str  # Unique within the sweep.
    model: Model
    prompt: str  # The name of a shipped template.
    items: Mapping[int, Sequence[Item]]  # By conversation id.


def queue(db: Connection, name: str, task: Task, *, budget_usd: float | None, **values: object) -> Run:
    """`values` are the sweep's. A second call resumes, and pays for no unchanged item again."""
    if task.model.is_model_free or task.model.prompt is None:
        raise BadInput(f"Labelling needs a language model, and {task.model.name} is not one. Name another.")
    if budget_usd is not None and task.model.price is None:
        raise BadInput(f"The budget cannot be enforced: {task.model.name} has no known price. Give it one.")
    locks.change_sweep(db, name)
    if (sweep := sweeps.find(db, name)) and any(run.kind != "labels" for run in sweeps.runs_of(db, sweep)):
        raise BadInput(f"The sweep {name} exists, and holds scores, not labels. Choose another name.")
    prompt = Prompt(name=task.prompt, text=prompts.shipped(task.prompt), shipped=True)
    model = task.model.model_copy(update={"prompt": prompt})
    settings = partly_known().model_copy(update={"judge": JudgeSettings(judge=model)})
    sweep_id = sweeps.find_or_add(db, name).id
    run_id = plans.save_run(db, sweep_id, task.name, LABELS, 1, settings)
    parts = []
    for id, items in task.items.items():
        if items:
            key = digest(sweep_id, id, essentials(model), [(i.key, dict(i.fields), i.choices) for i in items])
            step = Step(key, "label", queue_for("judge", model), len(items))
            parts.append(Part(run_id, Subject(id, "", ()), (step,)))
    plans.unlink(db, run_id)
    plans.save(db, sweep_id, parts)
    labels.add(db, run_id, task.items)
    shards.rerun(db, sweep_id, status.shard_ids(db, sweep_id, ["failed", "cancelled"], arm=task.name))
    sweeps.resume(db, sweep_id, budget_usd=budget_usd, **values)
    return Run(run_id, name, task.name, LABELS, 1, settings)


def labelled(
    name: str, task: Task, workers: int | None, *, keys_on_workers: bool, budget_usd: float | None = None
) -> tuple[dict[int, dict[str, Label]], int]:
    """Runs a task as the sweep `name`. Returns labels by conversation id and key, and an exit status."""
    (run,), code = queue_and_wait(
        lambda db: [queue(db, name, task, shared=workers == 0, budget_usd=budget_usd)],
        task.model,
        workers,
        keys_on_workers=keys_on_workers,
    )
    if code:
        more = ", with a higher --budget if that ran out," if budget_usd else ""
        say(f"The same command{more} asks again for the labels that are missing, and for no others.")
    with connections.snapshot() as db:
        return labels.of_run(db, run.id), code
