"""The one place where a user's file becomes text: gzip, encodings, and the limits on size and nesting."""

import codecs
import gzip
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path

from models.errors import BadInput

MB = 1_000_000
MAX_STREAMED = 16_000 * MB  # The largest public benchmark is under 3 GB.
MAX_HELD = 500 * MB  # A record, or a file that is read whole. The longest public ones have 100 MB.
MAX_DEPTH = 64

BLOCK = 1 << 20
# Windows-1252 is the only legacy encoding: a few accents do not tell it from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WORD = re.compile(r"[\w\x80-\uffff]+")


@cache  # Some files are read more than once.
def warn(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def read_bytes(path: Path, limit: int = MAX_HELD, what: str = "file") -> bytes:
    """The whole content, unpacked."""
    return b"".join(blocks(path, limit, what))


def decode(path: Path, data: bytes) -> str:
    return "".join(decoded(path, [data]))


def blocks(path: Path, limit: int, what: str = "file") -> Iterator[bytes]:
    """The content in pieces, unpacked."""
    try:
        with path.open("rb") as file:
            check_size(path, path.stat().st_size, limit)
            yield from unpacked(path, file, limit)
    except OSError as error:
        raise BadInput(f"Cannot read the {what} {path}: {error.strerror}.") from None


def unpacked(path: Path, file: BufferedReader, limit: int) -> Iterator[bytes]:
    """`blocks` of a file that is open. `path` only names it."""
    try:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        size, block = 0, bytearray()
        while more := stream.read(4 if block else BLOCK):
            size += len(more)
            block += more
            check_size(path, size, limit)
            check_size(path, len(block), MAX_HELD)
            # A block must not end inside a character, or it would not be valid in its own encoding.
            if block[-2:].isascii():
                yield bytes(block)
                block.clear()
        yield bytes(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: cut off or damaged ({error}). Copy the file again.") from None


def decoded(path: Path, pieces: Iterable[bytes]) -> Iterator[str]:
    """The first piece that is not ASCII decides the encoding."""
    decoder, line, is_first = None, 1, True
    for piece in chain(filter(None, pieces), [b""]):
        if decoder is None and not piece.isascii():
            decoder = codecs.getincrementaldecoder(_encoding(path, piece))()
        try:
            text = decoder.decode(piece, final=not piece) if decoder else piece.decode()
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise _not_text(f"{path}, line {line}") from None
        if is_first:
            text, is_first = text.lstrip("\ufeff"), False
            if "\0" in text[:4]:
                raise _not_text(path)
        line += text.count("\n")
        yield text.removesuffix("\x1a") if len(piece) < BLOCK else text  # The end mark of DOS.


def _encoding(path: Path, sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # With no chunk to score, the first encoding that is valid wins: the mark's, UTF-8, then Windows-1252.
    # Scoring would misread valid UTF-8 that is short or full of symbols.
    match = from_bytes(
        sample, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise _not_text(path)
    if match.encoding == "cp1252":
        words = (found[0] for found in _WORD.finditer(str(match)) if not found[0].isascii())
        examples = ", ".join(repr(word[:40]) for word in dict.fromkeys(islice(words, 3)))
        warn(
            f"warning: {path}: this file is not Unicode, and was read as Windows-1252, which gives words "
            f"such as {examples}. If they are wrong, save it as UTF-8."
        )
    return match.encoding


def _not_text(where: Path | str) -> BadInput:
    return BadInput(
        f"{where}: this is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. It is cut off, "
        "mixes encodings or has another. Save it as UTF-8."
    )


def check_size(where: Path | str, size: int, limit: int) -> None:
    if size > limit:
        raise BadInput(f"{where}: it is over the limit of {limit / MB:,g} MB, unpacked. Split it up.")


def check_depth(where: Path | str, value: object) -> None:
    if is_too_deep(value):
        raise too_deep(where)


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list | tuple)]
        if not containers:
            return False
        level = list(chain.from_iterable(c.values() if isinstance(c, dict) else c for c in containers))
    return True


def too_deep(where: Path | str) -> BadInput:
    return BadInput(f"{where}: the content is nested too deeply. The limit is {MAX_DEPTH} levels.")
