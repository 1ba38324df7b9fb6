"""What a chunk is stored as."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from models.benchmark import Chunk
from models.memory import Draft, Kind
from models.results import Extraction
from models.sweep_file import Strategy

EXTRACTING = ("facts", "hybrid")
_EXCERPT = 24_000  # Characters for one extraction call: about 6,000 tokens.


def drafts(strategy: Strategy, chunk: Chunk, extraction: Extraction | None) -> list[Draft]:
    if strategy == "native":
        return [Draft(chunk.position, 0, "native", chunk.text, chunk.time, chunk.sources, chunk.messages)]
    facts = extraction.facts if extraction else None
    texts: list[tuple[Kind, str]] = [("raw", chunk.text)] if strategy != "facts" or facts is None else []
    texts += [("facts", fact) for fact in facts or ()]
    return [
        Draft(chunk.position, index, kind, text, chunk.time, chunk.sources)
        for index, (kind, text) in enumerate(texts)
    ]


def excerpts(chunk: Chunk) -> list[dict[str, str]]:
    """The extractor's prompt fields, a set for each call that the chunk takes."""
    return [{"date": show_date(chunk.time), "conversation": piece} for piece in split(chunk.text, _EXCERPT)]


def split(text: str, limit: int) -> Iterator[str]:
    """Pieces within the limit that add up to the text, cut after a line or a word where there is one."""
    start = 0
    while len(text) - start > limit:
        breaks = (text.rfind(mark, start + limit // 2, start + limit) + 1 for mark in ("\n", " "))
        end = next(filter(None, breaks), start + limit)
        yield text[start:end]
        start = end
    yield text[start:]


@lru_cache(maxsize=1024)
def show_date(time: datetime | None) -> str:
    if time is None:
        return "unknown"
    return f"{time:%Y-%m-%d %H:%M}" if time.hour or time.minute else f"{time:%Y-%m-%d}"
