"""One scope of Graphiti, for one attempt. A write is an episode, and a memory is an edge's fact."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from graphiti_core import Graphiti
from graphiti_core.edges import EntityEdge
from graphiti_core.nodes import EntityNode, EpisodeType, EpisodicNode
from graphiti_core.search.search_config_recipes import EDGE_HYBRID_SEARCH_RRF
from graphiti_core.utils.bulk_utils import add_nodes_and_edges_bulk

from models.memory import Draft, Hit, Memory
from worker.faults import Failure
from worker.memory.backends.graphiti.attempt import Attempt
from worker.memory.backends.graphiti.models import Chat, Embedder, Models, NoReranker
from worker.memory.backends.graphiti.package import WHO
from worker.memory.backends.graphiti.store import Driver
from worker.memory.provenance import KEY, mark, marked
from worker.memory.strategies import show_date

# A scope's graph holds nothing else, so one group will do. With the scope's own name, which has a hyphen,
# the keyword search would silently find nothing.
_GROUP = "memsweep"
# The cursor of `EntityEdge.get_by_group_ids` never reaches the end on FalkorDB 4.16.
_PAGE = "MATCH ()-[e:RELATES_TO]->() RETURN e.uuid AS uuid ORDER BY uuid SKIP $skip LIMIT 500"
_ORIGINS = """MATCH (e:Episodic) WHERE e.uuid IN $uuids
              RETURN e.uuid AS uuid, e.name AS mark, e.source_description AS kind"""


class Graph:
    def __init__(self, driver: Driver, models: Models, attempt: Attempt) -> None:
        self.driver, self._instructions = driver, models.options.instructions
        self._embedder = Embedder(models, attempt)
        self._graphiti = Graphiti(
            graph_driver=driver,
            llm_client=Chat(models, attempt),
            embedder=self._embedder,
            cross_encoder=NoReranker(),
        )

    async def extract(self, draft: Draft) -> list[Memory]:
        """Returns the new facts, without those that the draft only repeats or ends."""
        added = await self._graphiti.add_episode(
            name=mark(draft)[KEY],
            episode_body=draft.text,
            source_description=draft.kind,
            reference_time=_reference_time(draft),
            source=EpisodeType.message,
            group_id=_GROUP,
            custom_extraction_instructions=self._instructions,
        )
        new = {edge.uuid: edge for edge in added.edges if edge.episodes[:1] == [added.episode.uuid]}
        return [Memory.of(draft, id, _text(edge, draft.time)) for id, edge in new.items()]

    async def store(self, drafts: Sequence[Draft]) -> list[Memory]:
        """Each text becomes a fact as it is. Graphiti's `add_triplet` would ask the model about it."""
        vectors = await self._embedder.create_batch([draft.text for draft in drafts])
        episodes, nodes, edges = [], [], []
        for draft, vector in zip(drafts, vectors, strict=True):
            episode = EpisodicNode(
                name=mark(draft)[KEY],
                group_id=_GROUP,
                source=EpisodeType.text,
                source_description=draft.kind,
                content="",
                valid_at=_reference_time(draft),
            )
            node = EntityNode(name="", group_id=_GROUP, name_embedding=vector)
            edge = EntityEdge(
                name="",
                group_id=_GROUP,
                source_node_uuid=node.uuid,
                target_node_uuid=node.uuid,
                created_at=episode.created_at,
                fact=draft.text,
                fact_embedding=vector,
                episodes=[episode.uuid],
            )
            episodes.append(episode)
            nodes.append(node)
            edges.append(edge)
        await add_nodes_and_edges_bulk(self.driver, episodes, [], nodes, edges, self._embedder)
        return [Memory.of(draft, edge.uuid, edge.fact) for draft, edge in zip(drafts, edges, strict=True)]

    async def listing(self) -> list[Memory]:
        """Reads until a page is empty, since the server's RESULTSET_SIZE may shorten any page."""
        found: list[Memory] = []
        while True:
            rows, _, _ = await self.driver.execute_query(_PAGE, skip=len(found))
            edges = await EntityEdge.get_by_uuids(self.driver, [row["uuid"] for row in rows])
            if not edges:
                return found
            found += await self._memories(edges)

    async def search(self, query: str, top_k: int) -> list[Hit]:
        # `Graphiti.search` writes its limit into this recipe, which every write in the process also reads.
        recipe = EDGE_HYBRID_SEARCH_RRF.model_copy(update={"limit": top_k})
        found = await self._graphiti.search_(query, recipe, [_GROUP])
        memories = await self._memories(found.edges)
        return [Hit(*each) for each in zip(memories, found.edge_reranker_scores, strict=True)]

    async def _memories(self, edges: Sequence[EntityEdge]) -> list[Memory]:
        """A fact has the date of the episode that first gave it, and the sources of all that gave it."""
        wanted = {uuid for edge in edges for uuid in edge.episodes}
        origins: dict[str, Memory] = {}
        while missing := sorted(wanted - origins.keys()):
            rows, _, _ = await self.driver.execute_query(_ORIGINS, uuids=missing)
            if not rows:
                raise Failure(f"{WHO}: a fact's episode is missing from the graph")
            for row in rows:
                origins[row["uuid"]] = replace(marked("", "", {KEY: row["mark"]}), kind=row["kind"])
        memories = []
        for edge in edges:
            first = origins[edge.episodes[0]]
            sources = sorted({at for uuid in edge.episodes for at in origins[uuid].sources or ()})
            memories.append(
                replace(first, id=edge.uuid, text=_text(edge, first.time), sources=tuple(sources))
            )
        return memories


def _reference_time(draft: Draft) -> datetime:
    return draft.time.replace(tzinfo=UTC) if draft.time else datetime.now(UTC)


def _text(edge: EntityEdge, said: datetime | None) -> str:
    """Graphiti keeps and returns a fact that has ended, so the answerer must be told."""
    if said is None:  # Its dates then count from the hour of the ingest.
        return f"{edge.fact} (no longer true)" if edge.invalid_at else edge.fact
    period = []
    if edge.valid_at and edge.valid_at.date() != said.date():
        period.append(f"from {show_date(edge.valid_at)}")
    if edge.invalid_at:
        period.append(f"until {show_date(edge.invalid_at)}")
    return f"{edge.fact} (true {' '.join(period)})" if period else edge.fact
