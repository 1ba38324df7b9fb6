"""The `judge rescore` command."""

from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.features.options import (
    Budget,
    Full,
    JsonFlag,
    JudgeFile,
    KeysOnWorkers,
    Model,
    Overrides,
    Workers,
)


def rescore(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Whose answers are scored. Several become the arms of one sweep."
        ),
    ],
    model: Model = None,
    file: JudgeFile = None,
    judge_of: Annotated[str | None, typer.Option(metavar="RUN", help="Take the judge from this run.")] = None,
    overrides: Overrides = None,
    like: Annotated[
        str | None, typer.Option(metavar="RUN", help="Only the questions that this run has.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The new sweep's name.")] = None,
    budget: Budget = None,
    workers: Workers = None,
    keys_on_workers: KeysOnWorkers = False,
    full: Full = False,
    json: JsonFlag = False,
) -> None:
    """Score stored answers with another judge, as new runs. Nothing is ingested or answered."""
    from orchestrator.features.finished import print_finished
    from orchestrator.features.rescore.run import rescore_and_wait
    from orchestrator.operations import lookup

    if bool(judge_of) == bool(model or file or overrides):
        raise BadInput(
            "Name the judge: with --model MODEL or --with FILE, or else with --judge-of RUN alone."
        )
    judge = lookup.judge_section(model, file, overrides) or str(judge_of)
    sweep, code = rescore_and_wait(runs, judge, like, name, workers, budget, keys_on_workers=keys_on_workers)
    print_finished(sweep, is_done=not code, full=full, json=json)
    raise typer.Exit(code)
