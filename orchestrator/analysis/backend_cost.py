"""What a run's backend spent on its own models, as far as the meter saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

from models.results import NOT_FORWARDED, Metered, RunResults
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
    for each in (each for ingest in results.ingests for each in ingest.metered):
        groups[each.stage, each.model].append(astuple(each)[2:])
    calls = [Metered(*name, *map(sum, zip(*rows, strict=True))) for name, rows in groups.items()]
    calls.sort(key=lambda each: ("ingest", "answer", "cleanup", "discarded").index(each.stage))
    if not any(each.calls > each.unknown_cost for each in calls):
        return BackendCost(calls, None, is_whole=False)
    is_whole = all(ingest.is_metered for ingest in results.ingests)
    is_whole &= not any(each.unknown_cost for each in calls)
    return BackendCost(calls, sum(each.cost_usd for each in calls), is_whole)


def warnings(results: RunResults) -> Iterator[str]:
    name, meter = results.run.name, results.run.settings.ingest.backend.meter
    if meter is None:
        return
    calls = backend_cost(results).calls
    is_filled = any(each.complete and each.chunks and each.is_metered for each in results.ingests)
    if is_filled and not any(each.calls for each in calls):
        advice = f" Check that the server calls the meter on port {meter.port}, with the token as its key."
        yield f"The meter saw no model call of {name}, so its cost is partial.{advice * bool(meter.port)}"
    # A backend inside the worker repeats a failed call, or fails. A server may go on without the reply.
    failed = [each for each in calls if each.failed and each.stage != "discarded" and meter.port]
    if count := sum(each.failed for each in failed):
        refused = sum(each.failed for each in failed if each.model == NOT_FORWARDED)
        why = f" The meter did not forward {refused:,}: its log says why, such as a wrong key."
        yield (
            f"{count:,} of the memory server's own model calls failed in {name}. If it did not repeat them, "
            f"it lacks memories or searched with less.{why * bool(refused)}"
        )


def flags(results: RunResults) -> Iterator[str]:
    """What a reader of a metered run's cost and latency should know."""
    calls = backend_cost(results).calls
    for model in dict.fromkeys(each.model for each in calls if each.unknown_cost):
        own = [each for each in calls if each.model == model]
        unknown, made = sum(each.unknown_cost for each in own), sum(each.calls for each in own)
        has_no_price = unknown == made and any(each.input_tokens for each in own)
        cause = "it has no known price. Set meter.price" if has_no_price else "no usage came back"
        yield f"the cost of {unknown:,} of the backend's {made:,} calls to {model} is unknown, since {cause}."
    if results.run.settings.ingest.backend.meter and not all(each.is_metered for each in results.ingests):
        yield "some conversations were ingested before the arm had a meter, so its cost is partial."
    if repeated := sum(each.calls for each in calls if each.stage == "discarded"):
        yield f"{repeated:,} of the backend's calls had to be done again, and count in no comparison."
    if delayed := sum(each.delayed for each in calls if each.stage == "answer"):
        yield f"the search latency includes waits in the meter, for {delayed:,} of the calls."
