"""Reading JSON, whole or a record at a time.

The stream uses the standard decoder, because ijson would change stored digests: its C backend turns half of a
surrogate pair into "?". Both of its backends also refuse NaN, which data frames write, and give no lines.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from models.errors import BadInput
from orchestrator.files import text

_NEXT_TOKEN = re.compile(r"[^\s,\ufeff]|\Z")  # Joined files may each have brought a byte-order mark.
_LONGEST_TOKEN = 16  # A value or an error this near the end of what has been read may change with more text.


def read(path: Path, data: bytes | None = None) -> object:
    """`data` is the content, if it has been read already."""
    try:
        value = json.loads(text.decode(path, text.read_bytes(path) if data is None else data))
    except (ValueError, RecursionError) as error:
        raise _refusal(path, 1, 0, error) from None
    text.check_depth(path, value)
    return value


def stream(
    path: Path,
    pieces: Iterable[str] | None = None,
    after_list: object = None,
    for_broken: object = None,
    **options: Any,
) -> Iterator[tuple[int, object]]:
    """The records of JSON Lines or of a list, each with its line. `pieces` is text already read.

    `after_list`, if given, comes as a record at the end of each list, and `for_broken` in place of each line
    outside a list that is not JSON.
    """
    decoder = json.JSONDecoder(**options)
    pieces = iter(pieces or text.decoded(path, text.blocks(path, text.MAX_STREAMED)))
    held, at, line, wanted = "", 0, 1, _LONGEST_TOKEN
    in_list = ended = False
    is_empty = True
    while True:
        if len(held) - at < wanted and not ended:
            held, ended = _extended(held[at:], pieces, wanted)
            at = 0
        start = next(_NEXT_TOKEN.finditer(held, at)).start()
        if held.startswith("]" if in_list else "[", start):
            in_list, is_empty, start = not in_list, False, start + 1
            if after_list is not None and not in_list:
                yield line, after_list
        if start > at:
            line, at = line + held.count("\n", at, start), start
            continue
        if at == len(held) and not (in_list or is_empty):
            return
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(held, at)
        except (ValueError, RecursionError) as error:
            if not ended and _may_be_incomplete(error):
                value, end = None, len(held)
            elif for_broken is not None and not in_list and isinstance(error, json.JSONDecodeError):
                value, end = for_broken, held.find("\n", at) + 1 or len(held)
            else:
                raise _refusal(path, line, at, error) from None
        text.check_size(where, end - at, text.MAX_HELD)
        if len(held) - end < _LONGEST_TOKEN and not ended:
            wanted = min(2 * (len(held) - at), text.MAX_HELD + 2 * _LONGEST_TOKEN)
            continue
        text.check_depth(where, value)
        yield line, value
        is_empty = False
        wanted = max(wanted, (end - at) * 5 // 4)  # So that few records are parsed twice.
        line, at = line + held.count("\n", at, end), end


def _extended(held: str, pieces: Iterator[str], wanted: int) -> tuple[str, bool]:
    """At least `wanted` characters, and whether the file ended before that."""
    parts, size = [held], len(held)
    while size < wanted and (piece := next(pieces, None)) is not None:
        parts.append(piece)
        size += len(piece)
    return "".join(parts), size < wanted


def _may_be_incomplete(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(error.doc) - error.pos < _LONGEST_TOKEN
    )


def _refusal(path: Path, line: int, start: int, error: Exception) -> BadInput:
    """The record starts on `line`, at the offset `start` of the text that was decoded."""
    if isinstance(error, RecursionError):
        return text.too_deep(f"{path}, line {line}")
    if not isinstance(error, json.JSONDecodeError):
        return BadInput(f"{path}, line {line}: {error}. Fix that record.")
    cause, found_on = error.msg.removesuffix(" at"), line + error.doc.count("\n", start, error.pos)
    if found_on > line:
        cause += f", in the record that starts on line {line}"
    return BadInput(f"{path}: line {found_on}: not JSON, or cut off ({cause}). Fix it, or copy it again.")
