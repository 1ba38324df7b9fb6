import pytest
from aiohttp import web

from tests.cluster.compose import Cluster
from tests.cluster.network import ADDRESS, Network
from tests.fakes.provider import Provider
from tests.faults.gates import GatedProvider


class _ProviderOnTheNetwork(GatedProvider):
    """A gate holds only about half of the calls, so that every shard stops part of the way."""

    async def _respond(self, call, *request):
        return await (GatedProvider if int(call.digest, 16) % 2 else Provider)._respond(self, call, *request)

    async def _start(self):
        await super()._start()
        await web.TCPSite(self._runner, ADDRESS, 0).start()
        self.url = f"http://{ADDRESS}:{self._runner.addresses[-1][1]}{self.prefix}"


@pytest.fixture
def cluster(tmp_path):
    """The servers on one host, and two more hosts, `east` and `west`."""
    servers = Cluster(tmp_path, Network(tmp_path, "east", "west"))  # It may download, so it comes first.
    with servers.network.up(), servers:
        yield servers


@pytest.fixture
def hosted(cluster):
    """A provider that every host of the cluster can reach."""
    with _ProviderOnTheNetwork() as provider:
        yield provider
