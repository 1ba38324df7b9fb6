"""A benchmark or a memory system is named only in its own files, so that adding one touches no other code."""

import re
from pathlib import Path

import pytest

from orchestrator.benchmarks.catalog import BENCHMARKS
from worker.memory.catalog import BACKENDS

ROOT = Path(__file__).parents[1]
PACKAGES = ("models", "prompts", "worker", "orchestrator")
SUFFIXES = {".py", ".html", ".css", ".js", ".lua", ".toml", ".txt"}
ORDINARY_WORDS = {"custom", "sample", "tasks", "builtin", "http"}
MAY_NAME_ANY = (
    r"orchestrator/benchmarks/catalog\.py",
    r"worker/scoring/catalog\.py",
    r"worker/memory/catalog\.py",
    r"orchestrator/planning/presets/.*",
    r"orchestrator/result_files/.*",
    r"models/migrations/.*",
)


def own_files(name):
    if name in BACKENDS:
        return [rf"worker/memory/backends/{name}(\.py|/.*)"]
    return [rf"orchestrator/benchmarks/{name}/.*", rf"prompts/\w+-{name}\..*"]


@pytest.mark.parametrize("name", sorted({*BENCHMARKS, *BACKENDS} - ORDINARY_WORDS))
def test_it_is_named_only_in_its_own_files_and_the_catalogs(name):
    allowed = re.compile("|".join([*MAY_NAME_ANY, *own_files(name)]))
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*") if path.suffix in SUFFIXES]
    naming = [path.relative_to(ROOT).as_posix() for path in paths if name in path.read_text("utf-8").lower()]

    assert naming, "not even the catalog names it"
    assert [path for path in naming if not allowed.fullmatch(path)] == []
