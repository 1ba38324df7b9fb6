"""The steps that a run takes on each conversation. Steps with one key are done once, for all their arms."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from sqlalchemy import Connection

from models.benchmark import Question, Unit
from models.results import Run
from models.settings import (
    IngestSettings,
    JudgeSettings,
    Model,
    RunSettings,
    differences,
    digest,
    essentials,
    is_after_search,
)
from models.store.content import conversations
from models.store.queue import plans
from models.store.queue.plans import Part, Step, Subject
from models.sweep_file import Filters
from worker.memory.catalog import backend_class
from worker.scoring.catalog import PROTOCOLS

Place = tuple[str, str, int]  # Arm, tier and repeat.


def as_written(ingest: IngestSettings) -> IngestSettings:
    """Without the backend's options that only its searches read."""
    backend = ingest.backend
    searching = backend_class(backend.name).search_options
    options = {key: value for key, value in backend.options.items() if key not in searching}
    return ingest.model_copy(update={"backend": backend.model_copy(update={"options": options})})


def keys(
    settings: RunSettings,
    source: Sequence[object],
    question_ids: Sequence[int],
    known: Mapping[str, bool],
    earlier: RunSettings | None = None,
) -> tuple[str, str, str | None]:
    """The keys of the ingest and of the answers. Each hashes all that the step's output depends on.

    `source` names what is ingested. `known` says of each stored key whether its memories are deleted.
    `earlier` differs at most in its answerer and judge. The third key is that of its answers, if stored.
    """
    ingest, options = digest(*source, essentials(settings.ingest)), settings.ingest.backend.options
    searching = {}
    # A stored sweep may have an ingest for each value of a search option, and then it keeps them.
    if options and ingest not in known and (written := as_written(settings.ingest)) != settings.ingest:
        ingest, searching = digest(*source, essentials(written)), {"options": options}
    while True:
        answer = digest(ingest, question_ids, essentials(settings.answer) | searching)
        replaced = digest(ingest, question_ids, essentials(earlier.answer) | searching) if earlier else ""
        if answer in known or replaced in known or not known.get(ingest):
            return ingest, answer, replaced if replaced in known else None
        ingest = digest(ingest, "again")  # New searches need memories, so they are ingested again.


def save_runs(
    db: Connection,
    sweep_id: int,
    arms: Mapping[str, RunSettings],
    runs: Mapping[Place, list[Subject]],
    stored: Mapping[Place, Run],
) -> int:
    """Stores each run with its steps, and returns how many shards are new."""
    subjects_of_all = [subject for subjects in runs.values() for subject in subjects]
    questions = conversations.questions_by_id(db, {id for s in subjects_of_all for id in s.question_ids})

    @cache
    def count_chunks(ids: tuple[int, ...], filters: Filters | None, unit: Unit) -> dict[int, int]:
        return conversations.count_chunks(db, ids, filters, unit)

    known, parts = plans.known_outputs(db, sweep_id), []
    for place, subjects in runs.items():
        arm, _, repeat = place
        settings, earlier = arms[arm], stored[place].settings if place in stored else None
        if earlier and not all(map(is_after_search, differences(earlier, settings))):
            earlier = None
        run_id = plans.save_run(db, sweep_id, *place, settings)
        ids = tuple(subject.conversation_id for subject in subjects)
        chunks = count_chunks(ids, settings.ingest.filters, settings.ingest.unit)
        ingesting, answering = (
            queue_for("ingest", settings.ingest.extractor),
            queue_for("answer", settings.answer.answerer),
        )
        if settings.answer.agent:  # An ingest that costs money first proves a task.
            ingesting, answering = "tasks" if settings.ingest.calls_models else ingesting, "tasks"
        for subject in subjects:
            id, asked = subject.conversation_id, subject.question_ids
            ingest, answer, replaced = keys(settings, (sweep_id, repeat, id), asked, known, earlier)
            steps = [
                Step(ingest, "ingest", ingesting, chunks[id]),
                Step(answer, "answer", answering, len(asked), (ingest,), replaced),
            ]
            if not settings.retrieval_only:
                steps.append(judging_step(answer, settings.judge, (questions[each] for each in asked)))
            if not settings.ingest.keep_memories:
                steps.append(Step(digest(ingest, "cleanup"), "cleanup", "ingest", 1, (answer,)))
            parts.append(Part(run_id, subject, tuple(steps)))
    return plans.save(db, sweep_id, parts)


def judging_step(answers: str, judge: JudgeSettings, questions: Iterable[Question]) -> Step:
    items = sum(len(PROTOCOLS[judge.protocol].items(question)) for question in questions)
    key = digest(answers, essentials(judge))
    return Step(key, "judge", queue_for("judge", judge.judge), items, (answers,))


def queue_for(stage: str, model: Model | None) -> str:
    return "local" if model and model.is_local else stage
