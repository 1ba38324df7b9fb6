"""The descriptions of hosted systems send what their SDKs send, and read the replies as their SDKs do."""

import json
import re
from functools import partial
from uuid import uuid4

import httpx
import pytest

from tests.fakes.described_memory import Supermemory, Zep
from tests.harness import KEY
from tests.peers.backends import drive, frozen, said

SCOPE, QUERY, DATE = "memsweep-one", "Where is locker 3?", "2023-05-08T13:56:00+00:00"
SAID = [f"Locker {number} is in hall {number * 7}." for number in range(4)]
TEXTS = [f"[2023-05-08] user: {each}" for each in SAID]
_OF_THE_CLIENT = re.compile("user-agent|x-fern-.*|accept.*|connection|host|content-length")
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


def on_the_wire(server):
    """Without the headers that name the client, and with each UUID as its number in order of appearance."""
    numbers, sent = {}, []
    for each in server.requests:
        headers = {name: value for name, value in each.headers.items() if not _OF_THE_CLIENT.fullmatch(name)}
        text = json.dumps([each.method, each.path, each.query, headers, each.body], sort_keys=True)
        sent.append(_UUID.sub(lambda id: f"uuid-{numbers.setdefault(id[0], len(numbers))}", text))
    server.requests.clear()
    return sent


def through_the_description(api, server):
    async def steps(backend):
        for position, text in enumerate(SAID):
            await backend.add(SCOPE, said(backend, position, text))
        await backend.settle(SCOPE)
        listing, hits = await backend.listing(SCOPE), await backend.search(SCOPE, QUERY, 2)
        await backend.delete_scope(SCOPE)
        return [each.text for each in listing.memories], [(each.memory.text, each.score) for each in hits]

    return drive(frozen(backend="http", url=server.url, api_key_env="TEST_KEY", options={"api": api}), steps)


def through_zeps_sdk(server, http):
    from zep_cloud import Zep

    zep = Zep(base_url=server.url, api_key=KEY, httpx_client=http)

    def wait(accepted):
        while zep.task.get(accepted.task.uuid_).status != "succeeded":
            pass

    assert list(zep.graph.list(search=SCOPE)) == []
    graph = zep.graph.create(name=SCOPE).uuid_
    assert len(list(zep.graph.list(search=SCOPE))) == 1
    for text in TEXTS:
        wait(zep.graph.episode.add(graph, data=text, type="text", reference_time=DATE))
    listed = [edge.fact for edge in zep.graph.edge.list(graph, page_size=100)]
    hits = [(edge.fact, edge.score) for edge in zep.graph.search_edges(graph, query=QUERY, page_size=2).items]
    (found,) = zep.graph.list(search=SCOPE)
    wait(zep.graph.delete(found.uuid_))
    return listed, hits


def through_supermemorys_sdk(server, http):
    from supermemory import Supermemory

    client = Supermemory(base_url=server.url, api_key=KEY, http_client=http)

    def pages(kind):
        number, last = 0, 1
        while (number := number + 1) <= last:
            page = client.list(SCOPE, kind, page=number)
            last = page.pagination.total_pages
            yield getattr(page, kind)

    add = partial(client.add, SCOPE, date=DATE)
    for at, text in enumerate(TEXTS):
        add(content=text, id=str(uuid4()), metadata={"memsweep": f'[{at}, [{at}], "2023-05-08T13:56:00"]'})
    while not all(each.system.dreaming_status == "done" for page in pages("documents") for each in page):
        pass
    listed = [each.memory for page in pages("memories") for each in page]
    found = client.search(SCOPE, query=QUERY, limit=2, threshold=0).results
    client.namespaces.delete(SCOPE)
    return listed, [(each.memory, each.similarity) for each in found]


@pytest.mark.parametrize(
    ("api", "fake", "through_the_sdk"),
    [("zep", Zep, through_zeps_sdk), ("supermemory", Supermemory, through_supermemorys_sdk)],
)
def test_the_description_and_the_sdk_send_the_same_requests(api, fake, through_the_sdk):
    with fake() as server, httpx.Client(trust_env=False) as http:
        expected, sdks_requests = through_the_sdk(server, http), on_the_wire(server)
        found, requests = through_the_description(api, server), on_the_wire(server)

    assert requests == sdks_requests
    assert found == expected
    assert (found[0], found[1][0][0], server.scopes) == (TEXTS, TEXTS[3], {})
