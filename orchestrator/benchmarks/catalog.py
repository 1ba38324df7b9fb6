"""The benchmarks that a sweep can name, and the way in to their data."""

from collections.abc import Callable, Iterator
from pathlib import Path

from models.benchmark import Selection
from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks.beam import loader as beam
from orchestrator.benchmarks.custom import loader as custom
from orchestrator.benchmarks.custom.summary import Summary
from orchestrator.benchmarks.locomo import errata
from orchestrator.benchmarks.locomo import loader as locomo
from orchestrator.benchmarks.locomo.published import LOCOMO_FIGURES
from orchestrator.benchmarks.longmemeval import loader as longmemeval
from orchestrator.benchmarks.longmemeval.published import LONGMEMEVAL_FIGURES
from orchestrator.benchmarks.memora.benchmark import MEMORA
from orchestrator.benchmarks.sample import loader as sample
from orchestrator.benchmarks.selection import choose_conversations, known_name, select
from orchestrator.benchmarks.source import Benchmark
from orchestrator.benchmarks.tasks import loader as tasks

BENCHMARKS = {
    "beam": Benchmark(tuple(beam.PINS), lambda section, tier: beam.open_tier(section.path, tier)),
    "locomo": Benchmark(
        (locomo.TIER,),
        locomo.Locomo,
        protocols=("locomo",),
        answerer_prompt="answerer-locomo.v1",
        categories=locomo.LOCOMO_CATEGORIES,
        read_errata=errata.wrong_gold,
        published=LOCOMO_FIGURES,
    ),
    "longmemeval": Benchmark(
        tuple(longmemeval.PINS),
        longmemeval.LongMemEval,
        protocols=("longmemeval",),
        categories=longmemeval.LONGMEMEVAL_TYPES,
        published=LONGMEMEVAL_FIGURES,
    ),
    "memora": MEMORA,
    "custom": Benchmark(
        (custom.TIER,),
        lambda given, tier: custom.Custom(given.path, given.questions, tier, given.columns, given.group_by),
    ),
    "tasks": Benchmark(
        (tasks.TIER,),
        lambda given, _: tasks.Tasks(given.path),
        protocols=("tests",),
        answerer_prompt="agent.v1",
    ),
    "sample": Benchmark(("tiny",), sample.open_tier),
}
_OWN_KEYS = {"questions": "custom", "columns": "custom", "group_by": "custom", "errata": "locomo"}


def find(name: str) -> Benchmark:
    """An imported run may name a benchmark that is not here, which counts as the user's own."""
    return BENCHMARKS.get(name, BENCHMARKS["custom"])


def tiers(section: BenchmarkSection) -> tuple[str, ...]:
    """The canonical names of the tiers asked for, or the smallest tier. Reads no data."""
    known = _benchmark(section).tiers
    asked = (known_name(tier, known, "benchmark.tiers") for tier in section.tiers)
    return tuple(dict.fromkeys(asked)) or known[:1]


def load(
    section: BenchmarkSection, tell: Callable[[Path, Summary], None] = custom.warn_of_omissions
) -> Iterator[Selection]:
    """The chosen conversations, one at a time, tier by tier. Any step may raise BadInput.

    `tell` is given what was read from a user's own logs.
    """
    benchmark = _benchmark(section)
    # Every tier is opened first, so that a mistake in the last does not wait for the others to be read.
    opened = []
    for tier in tiers(section):
        source = benchmark.open(section, tier)
        if isinstance(source, custom.Custom) and section.path:
            tell(section.path, source.summary)
        opened.append((tier, source, choose_conversations(section.conversations, source.conversations, tier)))
    for tier, source, keys in opened:
        yield from select(source, keys, section, tier)


def _benchmark(section: BenchmarkSection) -> Benchmark:
    name = known_name(section.name, list(BENCHMARKS), "benchmark.name")
    for key, owner in _OWN_KEYS.items():
        if getattr(section, key) and name != owner:
            raise BadInput(f"benchmark.{key} is for the {owner} benchmark, not {name}. Leave it out.")
    if known := BENCHMARKS[name].categories:  # So a typing error need not wait for a download.
        for category in section.categories:
            known_name(category, known, "benchmark.categories")
    return BENCHMARKS[name]
