"""The `plan` command."""

from orchestrator.features.options import File, JsonFlag, Overrides, RetrievalOnly, Revise
from orchestrator.rendering import terminal
from orchestrator.rendering.console import warn


def plan(
    file: File,
    overrides: Overrides = None,
    revise: Revise = False,
    retrieval_only: RetrievalOnly = False,
    json: JsonFlag = False,
) -> None:
    """Estimate the calls, tokens, cost and time of the next `run`. Nothing is spent or stored."""
    from orchestrator.features.plan import run, view
    from orchestrator.planning.request import Request

    planned = run.plan_sweep(Request(file, overrides or (), retrieval_only, revise))
    terminal.output(view.as_json(planned) if json else view.document(planned))
    for warning in planned.plan.warnings:
        warn(warning)
