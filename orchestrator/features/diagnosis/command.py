"""The `diagnose` command."""

import math
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.features.options import (
    Budget,
    Force,
    Full,
    Html,
    JsonFlag,
    JudgeFile,
    KeysOnWorkers,
    Model,
    Overrides,
    RunName,
    Workers,
)
from orchestrator.infrastructure.connections import snapshot
from orchestrator.rendering import terminal


def diagnose(
    run: RunName,
    candidate: Annotated[
        str | None, typer.Argument(help="With this, RUN is the base, and regressions are explained.")
    ] = None,
    model: Model = None,
    file: JudgeFile = None,
    overrides: Overrides = None,
    budget: Budget = None,
    min_scores: Annotated[
        list[float] | None,
        typer.Option("--min-score", "--floor", metavar="SCORE", help="A min_score to try. May be repeated."),
    ] = None,
    show: Annotated[
        int | None, typer.Option(min=0, help="Examples to print of each cause: 2. It implies --full.")
    ] = None,
    force: Force = False,
    workers: Workers = None,
    keys_on_workers: KeysOnWorkers = False,
    full: Full = False,
    html: Html = None,
    json: JsonFlag = False,
) -> None:
    """Give each wrong answer of a run, or each regression between two, its cause."""
    from orchestrator.analysis.metrics import PASS_RATE
    from orchestrator.features.diagnosis import page, view
    from orchestrator.features.diagnosis import run as diagnosing
    from orchestrator.operations import lookup
    from orchestrator.sections.next_step import next_step

    if budget is not None and not (model or file or overrides):
        raise BadInput("--budget limits a model, and none is named. Add --model MODEL, or --with SWEEP_FILE.")
    if not all(map(math.isfinite, min_scores or ())):
        raise BadInput("--min-score is not a finite number. Give a score on the backend's own scale.")
    judge = lookup.judge(model, file, overrides)
    if judge and judge.judge.is_model_free:
        raise BadInput(f"{judge.judge.name} is not a model, so it cannot be asked. Name one with --model.")
    with snapshot() as db:
        base, other = lookup.side(db, run), lookup.side(db, candidate) if candidate else None
        subject = lookup.comparison(base, other, metric=PASS_RATE, force=force) if other else base
        found, code = diagnosing.diagnose(db, subject, min_scores or (), texts=judge is not None), 0
    if judge:
        found, code = diagnosing.ask_model(found, subject, judge.judge, workers, keys_on_workers, budget)
    with snapshot() as db:
        if html:
            page.page(found, subject).save(db, html)
        following = diagnosing.next_command(db, found, subject)
    full = full or show is not None or bool(min_scores)
    shown = view.document(found, 2 if show is None else show) if full else view.first_screen(found)
    terminal.output(view.as_json(found) if json else [*shown, *next_step(*following, full=full)], full=full)
    raise typer.Exit(code)
