"""What `run` and `judge rescore` end with: the report, and the comparison with the revision before."""

from models.revisions import number_of
from models.store.queue import sweeps
from orchestrator.analysis.comparison import sides_of
from orchestrator.features.compare import run as comparing
from orchestrator.features.compare import view as comparison_view
from orchestrator.features.report import figures, view
from orchestrator.features.report.run import next_command, read_sweep
from orchestrator.infrastructure.connections import snapshot
from orchestrator.rendering import terminal
from orchestrator.rendering.document import Block
from orchestrator.sections.next_step import next_step


def print_finished(sweep: sweeps.Sweep, *, is_done: bool, full: bool, json: bool) -> None:
    """A sweep that is not done ends with its own advice, and so gets no next step here."""
    with snapshot() as db:
        results = read_sweep(db, sweep)
        revised = comparing.against_previous(db, sweep, results)
        compared = revised.comparisons if revised else []
        if json:
            runs, against = list(map(figures.of_run, results)), list(map(comparison_view.as_json, compared))
            named = {"sweep": sweep.name, "revision": number_of(sweep.name)}
            terminal.output({**named, "runs": runs, "comparisons": against})
            return
        changed = [each for each in compared if each.overall.gains or each.overall.regressions] or compared
        following = next_command(db, results)
        if changed and len(compared) > 1:
            following = ["compare", changed[0].base.name, changed[0].candidate.name]
        elif changed and not changed[0].candidate.run.settings.retrieval_only:
            following = comparing.next_command(db, changed[0])
    blocks: list[Block] = []
    if full or not compared or len(sides_of(results)) > 1:
        blocks += view.document(results, full)
        blocks += comparison_view.revised(revised) if revised else ()
    else:
        blocks += comparison_view.document(compared[0], full=False)
    terminal.output([*blocks, *(next_step(*following, full=full) if is_done else ())], full=full)
