import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from orchestrator.infrastructure import connections
from tests.fakes.provider import Provider
from tests.harness import Harness

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Hypothesis also draws on the literals of whatever modules were imported so far, which undoes the seed.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def _servers_with_a_worker(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("shared")) as harness:
        harness.start_workers(1)
        yield harness


@pytest.fixture
def memsweep(_servers_with_a_worker):
    """Servers and one worker, shared by the tests. What a test leaves unfinished is cancelled."""
    yield _servers_with_a_worker
    _servers_with_a_worker.cancel_unfinished()


@pytest.fixture
def db(memsweep):
    """A transaction that is never committed, so that the shared worker sees none of it."""
    with memsweep.entered(), connections.database().connect() as connection:
        yield connection


@pytest.fixture
def alone(tmp_path):
    """Servers of the test's own, with no worker yet, and a short lease."""
    with Harness(tmp_path, lease=4) as harness:
        yield harness


@pytest.fixture
def page():
    from tests.browser import browsing

    with browsing() as opened:
        yield opened


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
