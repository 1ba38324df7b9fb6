"""Fitting texts to a hosted embedder, whose tokenizer is not known. No token is shorter than a byte."""

from collections.abc import Iterable, Iterator

MARKS = 8  # Tokens that a model puts around its input, at most.
_INPUTS, _BYTES = 32, 64_000  # Of one request.


def pieces(text: str, prefix: str, window: int) -> list[str]:
    """The whole text, cut at white space where there is some, each piece after the prefix."""
    rest, room, found = text.encode(errors="replace").strip(), window - MARKS - len(prefix.encode()), []
    while len(rest) > room:
        end = max(rest.rfind(b" ", room // 2, room + 1), rest.rfind(b"\n", room // 2, room + 1))
        if end < 0:
            end = room
            while rest[end] & 0xC0 == 0x80:  # Within a character.
                end -= 1
        found.append(rest[:end])
        rest = rest[end:].lstrip()
    # Providers refuse an empty input.
    return [prefix + piece.decode() for piece in (*found, rest or b".")]


def batches(inputs: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in inputs:
        length = len(text.encode())
        if batch and (len(batch) == _INPUTS or size + length > _BYTES):
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += length
    if batch:
        yield batch
