"""The `memsweep` command."""

import gc
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any

import typer

from models.errors import BadInput
from orchestrator.cli import maintain, operate, run, start
from orchestrator.features.backend_check import command as backend_check
from orchestrator.features.backend_scale.command import scale
from orchestrator.features.baseline import command as baseline
from orchestrator.features.compare.command import compare
from orchestrator.features.diagnosis.command import diagnose
from orchestrator.features.gate.command import gate
from orchestrator.features.history.command import history
from orchestrator.features.judge_agree import command as judge_agree
from orchestrator.features.judge_check import command as judge_check
from orchestrator.features.plan.command import plan
from orchestrator.features.questions.command import questions
from orchestrator.features.report.command import report
from orchestrator.features.rescore.command import rescore
from orchestrator.features.show.command import show
from orchestrator.features.studies.blind import command as blind
from orchestrator.features.studies.corrections.command import corrections
from orchestrator.features.studies.fidelity.command import fidelity
from orchestrator.features.studies.registered import command as registered
from orchestrator.features.transfer.command import export, import_
from orchestrator.features.view.command import view
from orchestrator.infrastructure.local_mode import Down
from orchestrator.rendering.console import say

Command = Callable[..., Any]


def _group(name: str, help: str, *commands: Command) -> typer.Typer:
    group = typer.Typer(name=name, help=help, no_args_is_help=True)
    for command in commands:
        group.command(command.__name__.rstrip("_"))(command)
    return group


# By the heading under which `--help` lists them.
COMMANDS: dict[str, list[Command | typer.Typer]] = {
    "Everyday commands": [run.run, operate.status, report, compare, diagnose, show, history, view],
    "Set up a sweep": [start.demo, start.init, start.doctor, questions, plan],
    "Control a sweep": [run.submit, operate.rerun, operate.pause, operate.resume, operate.cancel],
    "Gate a build": [
        gate,
        _group(
            "baseline",
            "Choose and list baselines: the runs that `gate` compares new runs with.",
            baseline.promote,
            baseline.list_,
            baseline.history,
        ),
    ],
    "Move or delete results": [export, import_, operate.cleanup, operate.delete],
    "Run servers and workers": [
        *(maintain.worker, maintain.flower, maintain.meter, maintain.down),
        *(maintain.database, maintain.migrate, maintain.health, maintain.backup, maintain.restore),
    ],
    "Check the measurement": [
        _group(
            "judge",
            "Test the model that grades answers, grade again with another, or compare two.",
            judge_check.check,
            rescore,
            judge_agree.agree,
        ),
        _group(
            "backend",
            "Test a memory system, or time it as its number of memories grows.",
            backend_check.check,
            scale,
        ),
        _group(
            "study",
            "Register a study, check it against production logs, grade answers blind, "
            "or count users' corrections.",
            *(registered.register, registered.read, fidelity, blind.sample, blind.agree, corrections),
        ),
    ],
}
app = typer.Typer(
    help="Measure whether an AI memory system helps, and what it costs.\n\n"
    "A sweep is one experiment, described in a TOML file. Each memory setup that it tests is an arm, "
    "and one pass of an arm over the benchmark is a run.\n\nNew here? Try `memsweep demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in COMMANDS.items():
    for command in commands:
        if isinstance(command, typer.Typer):
            app.add_typer(command, rich_help_panel=panel)
        else:
            app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def main() -> None:
    gc.set_threshold(20_000)  # A collection walks all that is imported so far, or every call in flight.
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.encoding == "ascii":
        sys.stdout.reconfigure(encoding="utf-8")  # A locale with no encoding could not print stored text.
    try:
        app(prog_name="memsweep")
    except BadInput as error:
        say(f"error: {error}")
        sys.exit(2)
    except Down:
        say("Stopped by `memsweep down`.")
        sys.exit(130)
    except Exception as error:
        from sqlalchemy.exc import DBAPIError

        from models.db.connection import cause_of, is_temporary

        if not (isinstance(error, DBAPIError) and (error.statement is None or is_temporary(error))):
            raise
        say(f"error: The database failed: {cause_of(error)}")
        sys.exit(2)
    finally:
        gc.freeze()  # Collecting the libraries' objects on the way out takes a quarter of a second.
