"""The commands that submit a sweep."""

from typing import Annotated

import typer

from orchestrator.features import options
from orchestrator.operations.supervisor import DEFAULT_SLOTS


def run(
    file: options.File,
    overrides: options.Overrides = None,
    revise: options.Revise = False,
    note: options.Note = None,
    retrieval_only: options.RetrievalOnly = False,
    new: Annotated[
        bool, typer.Option("--new", help="Do not resume: start a new sweep, with the date added to its name.")
    ] = False,
    workers: options.Workers = None,
    slots: options.Slots = DEFAULT_SLOTS,
    flower: Annotated[bool, typer.Option(help="Serve Flower, a dashboard of workers, on 127.0.0.1.")] = True,
    keys_on_workers: options.KeysOnWorkers = False,
    full: options.Full = False,
    json: options.JsonFlag = False,
) -> None:
    """Run the experiment that a sweep file describes, and print its results.

    Ctrl-C stops it, once the calls in flight are stored. The same command resumes it, and repeats no call.
    After you change the file or your memory system, add --revise.
    """
    from orchestrator.operations.submitting import submit_with_workers
    from orchestrator.planning.request import Request

    request = Request(file, overrides or (), retrieval_only, revise, note)
    with submit_with_workers(
        request, workers, slots, new=new, flower=flower, check_keys=not keys_on_workers
    ) as supervisor:
        # Imported only now, so that the workers start sooner.
        from orchestrator.operations.waiting import print_advice, wait_for_sweep

        status = wait_for_sweep(supervisor, workers, slots)
        from orchestrator.features.finished import print_finished

        print_finished(status.sweep, is_done=status.state == "done", full=full, json=json)
        if code := print_advice(status):
            raise typer.Exit(code)


def submit(
    file: options.File,
    overrides: options.Overrides = None,
    revise: options.Revise = False,
    note: options.Note = None,
    retrieval_only: options.RetrievalOnly = False,
    keys_on_workers: options.KeysOnWorkers = False,
) -> None:
    """Queue a sweep for `memsweep worker` to run, and print its name. Does not wait."""
    from orchestrator.operations import status, submitting
    from orchestrator.planning.request import Request

    request = Request(file, overrides or (), retrieval_only, revise, note)
    name = submitting.submit(request, shared=True, check_keys=not keys_on_workers)
    status.print_next_step(name)
    print(name)
