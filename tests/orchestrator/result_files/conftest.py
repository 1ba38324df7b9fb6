import json

import pytest

from orchestrator.benchmarks.download import WebPin
from orchestrator.benchmarks.locomo import loader as locomo
from orchestrator.benchmarks.longmemeval import loader as longmemeval
from orchestrator.result_files import reader


@pytest.fixture(autouse=True)
def _no_benchmark_can_be_downloaded(monkeypatch):
    closed = WebPin("http://127.0.0.1:9/absent.json", 1, "0")
    monkeypatch.setattr(locomo, "PIN", closed)
    monkeypatch.setattr(longmemeval, "fetch", lambda _: locomo.fetch_web(closed))


@pytest.fixture
def saved(tmp_path):
    """Writes one JSON value, or several as JSON Lines."""

    def save(*values, name="results.json"):
        (path := tmp_path / name).write_text("\n".join(map(json.dumps, values)))
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda *values, **options: reader.read(saved(*values), **options)
