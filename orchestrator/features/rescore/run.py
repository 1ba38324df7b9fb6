"""Scoring a run's stored answers with another judge, as a new run that borrows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from models.benchmark import Question
from models.errors import BadInput
from models.results import Run, RunResults
from models.revisions import as_prefix
from models.settings import CODE_WORDS, TESTS, JudgeSettings, differences, digest, essentials
from models.store.content import conversations, outputs
from models.store.queue import locks, plans, shards, status, sweeps
from models.store.queue.plans import Part, Subject
from models.store.reading import results
from models.sweep_file import JudgeFile, JudgeSection
from orchestrator.infrastructure import connections
from orchestrator.operations.status import EXIT_STATUS
from orchestrator.operations.waiting import queue_and_wait
from orchestrator.planning import freeze, stored_method, sweep_reader
from orchestrator.planning.estimate import judging
from orchestrator.planning.steps import judging_step
from orchestrator.rendering.console import say, warn
from orchestrator.rendering.text import counted, dollars
from orchestrator.result_files import matching


def rescore_and_wait(
    names: Sequence[str],
    judge: JudgeSection | str,
    like: str | None,
    name: str | None,
    workers: int | None,
    budget_usd: float | None,
    *,
    keys_on_workers: bool,
) -> tuple[sweeps.Sweep, int]:
    """`judge` may be the name of the run to take it from. Returns the new sweep and an exit status."""
    checked_name = sweep_reader.name(name) if name else None
    with connections.snapshot() as db:
        sources, template = _sources(db, names), sweeps.run_named(db, like) if like else None
        if isinstance(judge, str):
            chosen = sweeps.run_named(db, judge).settings.judge
        else:
            chosen = freeze.judge(_as_begun(db, sources, judge, template, checked_name))
    fitted = freeze.fitted(chosen, sources[0].settings.benchmark)
    sweep = checked_name or _default_name(sources, fitted, template)

    def queue(db: Connection) -> list[Run]:
        queued = []
        for source, arm in zip(sources, _arms(sources), strict=True):
            new = rescore(
                db,
                source,
                chosen,
                like=template,
                name=sweep,
                arm=arm,
                shared=workers == 0,
                budget_usd=budget_usd,
            )
            say(f"Scoring the answers of {source.name} as {new.name}.")
            say(_price(results.read(db, new)))
            queued.append(new)
        return queued

    _, code = queue_and_wait(queue, chosen.judge, workers, keys_on_workers=keys_on_workers)
    if code == EXIT_STATUS["paused"] and budget_usd:
        say("If the budget ran out, the same command with a higher --budget goes on from here.")
    with connections.snapshot() as db:
        return sweeps.named(db, sweep), code


def _sources(db: Connection, names: Sequence[str]) -> list[Run]:
    """A name covers the repeats of one arm and tier. It never covers more, which would multiply the cost."""
    found: dict[int, Run] = {}
    for name in names:
        runs = sweeps.runs_named(db, name)
        if len({(run.arm, run.tier) for run in runs}) > 1:
            runs = [sweeps.run_named(db, name)]  # Refuses, and lists them.
        found |= {run.id: run for run in runs}
    first, *others = found.values()
    if other := next((run for run in others if run.settings.benchmark != first.settings.benchmark), None):
        raise BadInput(
            f"{first.name} is a run of {first.settings.benchmark}, and {other.name} of "
            f"{other.settings.benchmark}. Rescore each alone, or import with --benchmark."
        )
    return [first, *others]


def _arms(runs: Sequence[Run]) -> list[str]:
    """The runs of several sweeps are named for their sweeps, and for their arms if that is not enough."""
    arms = {(run.sweep, run.arm) for run in runs}
    counts = Counter(sweep for sweep, _ in arms)
    if len(counts) == 1:
        return [run.arm for run in runs]
    return [as_prefix(run.sweep) + (f"-{run.arm}" if counts[run.sweep] > 1 else "") for run in runs]


def _price(queued: RunResults) -> str:
    left = judging(queued)
    if not left.calls:
        return "That takes no model call."
    cost = "the cost is unknown" if left.cost_usd is None else f"about {dollars(left.cost_usd)}"
    return f"That takes up to {counted(left.calls, 'model call')}: {cost}."


def rescore(
    db: Connection,
    run: Run,
    judge: JudgeSettings,
    *,
    like: Run | None,
    name: str,
    shared: bool,
    arm: str | None = None,
    budget_usd: float | None = None,
) -> Run:
    """Queues the new run. Asked again, it resumes that run, and scores answers that were added since."""
    if (scorer := run.settings.judge.judge.name) in (TESTS, CODE_WORDS):
        raise BadInput(f"{run.name} was scored by its {scorer.strip('()')}, so it has no judge to replace.")
    if not judge.judge.is_model_free and judge.judge.prompt is None:
        raise BadInput(
            "An imported run does not record its judge's address and prompt, so that judge cannot be asked. "
            "Name one with --model MODEL or --with FILE."
        )
    if budget_usd is not None and judge.judge.price is None and not judge.judge.is_model_free:
        raise BadInput(
            f"--budget cannot be held: {judge.judge.name} has no known price. Give it one with "
            "--set judge.price.input=... --set judge.price.output=..., in dollars per million tokens."
        )
    judge = freeze.fitted(judge, run.settings.benchmark)
    locks.keep_sweep(db, run.sweep)
    source = sweeps.named(db, run.sweep)
    if status.shard_ids(db, source.id, ["ready", "running"], "answer", run.arm):
        raise BadInput(f"{run.name} is still being answered. Let it finish, or cancel it, and then rescore.")
    subjects, links = plans.subjects(db, run.id), plans.links(db, run.id)
    asked = _questions(db, subjects)
    if like is not None:
        keys = {question.key for question in _questions(db, plans.subjects(db, like.id)).values()}
        if run.kind == "imported":  # Its ids may be its own.
            keys.update(matching.partners(results.read(db, run).outcomes, results.read(db, like).outcomes))
        asked = {id: question for id, question in asked.items() if question.key in keys}
        if not asked:
            raise BadInput(f"{run.name} and {like.name} have no question in common.")
    answers = outputs.answers(db, *(link["answer_id"] for link in links.values()))
    if not any(answer.text is not None for answer in answers.values()):
        raise BadInput(f"{run.name} has no stored answers to score.")
    # A question with nothing to score against would wait for a verdict for ever.
    all_asked, asked = asked, {id: question for id, question in asked.items() if question.rubric}
    if not asked:
        raise BadInput(
            f"{run.name} has no rubric or reference answer to score against. "
            "Import it with a `reference` column, from a JSON Lines export, or with --benchmark and --data."
        )
    if left_out := len(all_asked) - len(asked):
        warn(f"left out {counted(left_out, 'question')} of {run.name} with no reference answer.")
    arm = arm or run.arm
    locks.change_sweep(db, name)
    if (sweep := sweeps.find(db, name)) and any(
        sweep.source or differences(earlier.settings.judge, judge) for earlier in sweeps.runs_of(db, sweep)
    ):
        raise BadInput(
            f"The sweep {name} exists, and is not a rescoring by this judge. Choose another --name."
        )
    sweep_id = sweeps.find_or_add(db, name).id
    untold = tuple(each for each in run.settings.untold if each not in ("judge.prompt", "protocol"))
    settings = run.settings.model_copy(update={"judge": judge, "untold": untold})
    run_id = plans.save_run(db, sweep_id, arm, run.tier, run.repeat, settings)
    if any(links.get(id) != link for id, link in plans.links(db, run_id).items()):
        raise BadInput(f"The sweep {name} rescored another run of this arm and tier. Choose another --name.")
    parts = []
    for subject in subjects:
        if ids := tuple(id for id in subject.question_ids if id in asked):
            borrowed = links[subject.conversation_id]
            step = judging_step(digest(sweep_id, borrowed, ids), judge, [asked[id] for id in ids])
            narrowed = replace(subject, question_ids=ids)
            parts.append(Part(run_id, narrowed, (replace(step, needs=()),), borrowed))
    plans.save(db, sweep_id, parts)
    shards.rerun(db, sweep_id, status.shard_ids(db, sweep_id, ["done", "failed", "cancelled"], arm=arm))
    sweeps.resume(db, sweep_id, shared=shared, budget_usd=budget_usd)
    return Run(run_id, name, arm, run.tier, run.repeat, settings)


def _default_name(runs: Sequence[Run], judge: JudgeSettings, like: Run | None) -> str:
    first, *others = sorted({as_prefix(run.sweep) for run in runs})
    return f"{first}-rescored-{digest(essentials(judge), like and like.name, *others)[:6]}"


def _as_begun(
    db: Connection, runs: Sequence[Run], section: JudgeSection, like: Run | None, name: str | None
) -> JudgeSection:
    """A rescoring that began with `reasoned` resumes with it, although its name depends on the method."""
    reasoned = freeze.judge(section.model_copy(update={"method": "reasoned", "threshold": None}))
    name = name or _default_name(runs, freeze.fitted(reasoned, runs[0].settings.benchmark), like)
    return stored_method.kept(db, JudgeFile(name=name, judge=section)).judge


def _questions(db: Connection, subjects: list[Subject]) -> dict[int, Question]:
    return conversations.questions_by_id(db, [id for subject in subjects for id in subject.question_ids])
