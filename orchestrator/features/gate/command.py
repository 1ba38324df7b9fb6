"""The `gate` command."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from models.errors import BadInput
from orchestrator.features.options import Force, Full, JsonFlag, LowerIsBetter, MetricName, RunName, Workers
from orchestrator.files.writing import write_file
from orchestrator.rendering import terminal

_EXIT_STATUS = {"pass": 0, "fail": 1, "undecidable": 3}


def _amount(text: str | float) -> float:
    try:
        value = float(str(text).removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise typer.BadParameter(f"{text!r} is not a number of 0 or more.")
    return value


def _limit(unit: str, help: str) -> Any:
    return typer.Option(parser=_amount, metavar=unit, help=help, rich_help_panel="Limits")


def _rate(bound: str) -> Any:
    said = f"A rate of a stale or poisoned arm, at {bound}. May be repeated."
    return typer.Option(metavar="RATE=PERCENT", help=said, rich_help_panel="Limits")


def _shares(typed: list[str] | None) -> dict[str, float]:
    found = {}
    for name, _, percent in (each.partition("=") for each in typed or ()):
        if not percent or (0 < _amount(percent) < 1 and "%" not in percent) or _amount(percent) > 100:
            raise BadInput(f"Give the rate {name} a limit in percent, as in {name}=5 or {name}=0.5%.")
        found[name.strip().lower().replace("-", "_")] = _amount(percent) / 100
    return found


def gate(
    run: RunName,
    against: Annotated[
        str, typer.Option(metavar="NAME", help="A baseline, a run or an exported file.")
    ] = "baseline:default",
    rule: Annotated[
        Literal["default", "improve"],
        typer.Option(help="default: not worse. improve: more gains than regressions, and few of those."),
    ] = "default",
    metric: MetricName = None,
    lower_is_better: LowerIsBetter = False,
    margin: Annotated[float, _limit("POINTS", "A drop that the interval must rule out.")] = 10,
    max_regressions: Annotated[float | None, _limit("PERCENT", "Of questions. 2 under improve.")] = None,
    min_pass_rate: Annotated[float | None, _limit("PERCENT", "Of the run's questions.")] = None,
    max_cost: Annotated[float | None, _limit("USD", "Of ingesting and answering.")] = None,
    max_cost_increase: Annotated[float | None, _limit("PERCENT", "Over the baseline's cost.")] = None,
    max_latency: Annotated[float | None, _limit("MS", "p95 of retrieval and answer together.")] = None,
    max_retrieval_latency: Annotated[float | None, _limit("MS", "p95 of retrieval.")] = None,
    max_rate: Annotated[list[str] | None, _rate("most, as in outdated=5")] = None,
    min_rate: Annotated[list[str] | None, _rate("least, as in wishes_obeyed=80")] = None,
    subset: Annotated[
        bool, typer.Option("--subset", help="The run asks only some of the baseline's questions.")
    ] = False,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown here.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    force: Force = False,
    workers: Workers = None,
    full: Full = False,
    json: JsonFlag = False,
) -> None:
    """Check a run against a baseline, for CI. Exit status: 0 pass, 1 fail, 3 cannot tell."""
    from orchestrator.features.gate import view
    from orchestrator.features.gate.figures import Limits
    from orchestrator.features.gate.run import check

    if min_pass_rate and not 1 <= min_pass_rate <= 100:  # As a fraction, it would let every run pass.
        raise BadInput(f"--min-pass-rate is in percent, from 1 to 100, and got {min_pass_rate:g}.")
    limits = Limits(
        rule=rule,
        margin=margin / 100,
        max_regressions=max_regressions and max_regressions / 100,
        min_pass_rate=min_pass_rate and min_pass_rate / 100,
        max_cost_usd=max_cost,
        max_cost_increase=max_cost_increase and max_cost_increase / 100,
        max_latency_ms=max_latency,
        max_retrieval_ms=max_retrieval_latency,
        max_rates=_shares(max_rate),
        min_rates=_shares(min_rate),
        subset=subset,
    )
    report = check(run, against, limits, workers, metric, lower_is_better=lower_is_better, force=force)
    if markdown:
        write_file(markdown, view.as_markdown(report), make_folder=True)
    if junit:
        write_file(junit, view.as_junit(report), make_folder=True)
    terminal.output(view.as_json(report) if json else view.for_terminal(report, full, force), full=full)
    raise typer.Exit(_EXIT_STATUS[report.decision.result])
