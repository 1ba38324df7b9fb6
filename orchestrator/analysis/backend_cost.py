"""What a run's backend spent on its own models, as far as the meter saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

from models.results import Metered, RunResults
from models.settings import Stage


@dataclass(frozen=True, slots=True)
class BackendCost:
    calls: Sequence[Metered]  # By stage and model.
    cost_usd: float | None  # None where nothing is known.
    is_whole: bool

    def of(self, *stages: Stage) -> float:
        return sum(each.cost_usd for each in self.calls if each.stage in stages)


def backend_cost(results: RunResults) -> BackendCost:
    if results.run.settings.ingest.backend.name == "builtin":
        return BackendCost((), 0.0, is_whole=True)
    groups = defaultdict(list)
    for each in (each for ingest in results.ingests for each in ingest.metered or ()):
        groups[each.stage, each.model].append(astuple(each)[2:])
    calls = [Metered(*name, *map(sum, zip(*rows, strict=True))) for name, rows in groups.items()]
    calls.sort(key=lambda each: ("ingest", "answer", "cleanup").index(each.stage))
    if not any(each.calls > each.unknown_cost for each in calls):
        return BackendCost(calls, None, is_whole=False)
    is_whole = all(ingest.metered is not None for ingest in results.ingests)
    is_whole &= not any(each.unknown_cost for each in calls)
    return BackendCost(calls, sum(each.cost_usd for each in calls), is_whole)


def warnings(results: RunResults) -> Iterator[str]:
    name, meter = results.run.name, results.run.settings.ingest.backend.meter
    if meter is None:
        return
    calls = backend_cost(results).calls
    if not calls and any(
        each.complete and each.chunks and each.metered is not None for each in results.ingests
    ):
        yield (
            f"The meter saw no model call of {name}, so its backend's cost is unknown. Check that the memory "
            f"server calls the meter on port {meter.port}, with the token in MEMSWEEP_METER_KEY as its key."
        )
    # A backend inside the worker repeats a failed call, or fails. A server may go on without the reply.
    if meter.port and (failed := sum(each.failed for each in calls)):
        yield (
            f"{failed:,} of the memory server's own model calls failed in {name}. If it did not repeat them, "
            "it lacks memories or searched with less."
        )


def gaps(results: RunResults) -> Iterator[str]:
    """Why a metered run's cost is partial."""
    found = backend_cost(results)
    for model in dict.fromkeys(each.model for each in found.calls if each.unknown_cost):
        calls = [each for each in found.calls if each.model == model]
        unknown, made = sum(each.unknown_cost for each in calls), sum(each.calls for each in calls)
        has_no_price = unknown == made and any(each.input_tokens for each in calls)
        cause = "it has no known price. Set meter.price" if has_no_price else "no usage came back"
        yield f"the cost of {unknown:,} of the backend's {made:,} calls to {model} is unknown, since {cause}."
    if results.run.settings.ingest.backend.meter and any(each.metered is None for each in results.ingests):
        yield "some conversations were ingested before the arm had a meter, so its cost is partial."
