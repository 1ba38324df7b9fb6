"""Arguments and options that several commands take."""

import math
from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput


def _dollars(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadInput(f"--budget is {value:g}. Give a number of dollars above 0.")
    return value


def _sweep_name(sweep: str | None) -> str | None:
    if not (sweep and sweep.endswith(".toml") and Path(sweep).is_file()):
        return sweep
    from orchestrator.planning import sweep_reader

    return sweep_reader.read(Path(sweep)).name


Sweep = Annotated[str, typer.Argument(callback=_sweep_name, help="A sweep's name, or its file.")]
SweepOrAll = Annotated[
    str | None, typer.Argument(callback=_sweep_name, help="A sweep's name, or its file. Default: all sweeps.")
]
File = Annotated[Path, typer.Argument(help="A sweep file.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the file.")
]
Revise = Annotated[
    bool, typer.Option("--revise", help="As the sweep's next revision, which reuses the earlier ones' calls.")
]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="What you changed, for `memsweep history`.")]
RetrievalOnly = Annotated[
    bool, typer.Option("--retrieval-only", help="Only ingest and search. It needs no answerer or judge.")
]
Full = Annotated[bool, typer.Option("--full", help="Print every figure, not only the first screen.")]
MetricName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What decides: pass_rate (the default), mean_score, recall, injected_recall, "
        "or a numeric column of an imported table.",
    ),
]
LowerIsBetter = Annotated[
    bool, typer.Option("--lower-is-better", help="For a --metric such as a count of repairs.")
]
KeysOnWorkers = Annotated[
    bool, typer.Option("--keys-on-workers", help="Do not look for the API keys in this environment.")
]
Slots = Annotated[int, typer.Option(min=1, help="Shards of each stage that a worker runs at once.")]
Workers = Annotated[
    int | None,
    typer.Option(min=0, help="Workers to start: two, or one for a local model. 0 uses those that run."),
]
LeastCertain = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="List the N verdicts that the judge was least sure of.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Go on although the judges or the data differ.")]
Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write it as one self-contained page.")
]
RunName = Annotated[str, typer.Argument(help="A run, or SWEEP/ARM/TIER for all its repeats.")]
Model = Annotated[str | None, typer.Option(help="The model to ask, such as local:qwen.")]
JudgeFile = Annotated[Path | None, typer.Option("--with", help="Ask this sweep file's judge.")]
Budget = Annotated[
    float | None,
    typer.Option(
        metavar="USD", callback=_dollars, help="Pause before the model costs more than this in all."
    ),
]
BackendFile = Annotated[Path, typer.Argument(help="A sweep file. Only the backends of its arms are used.")]
BackendArm = Annotated[str | None, typer.Option(help="Only this arm's backend.")]
Disposable = Annotated[
    bool, typer.Option("--disposable", help="The instance may lose all it holds, so risky deletes may run.")
]
