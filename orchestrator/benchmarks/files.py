"""Reading data files, so that any fault in one becomes a BadInput that names it."""

import codecs
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from models.errors import BadInput

_MEND = "Restore the file, or set benchmark.path to another copy."


class Malformed(Exception):
    """Content of the wrong shape. `reading` adds where it was found."""


@contextmanager
def reading(where: Path | str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise BadInput(f"{where}: {error}. {_MEND}") from error
    except RecursionError as error:
        raise BadInput(f"{where}: the content is nested too deeply. {_MEND}") from error
    except FileNotFoundError as error:
        raise BadInput(f"{where}: the file is missing. {_MEND}") from error
    except OSError as error:
        raise BadInput(
            f"{where}: cannot be read ({error.strerror or _first_line(error)}). {_MEND}"
        ) from error


def read_json(path: Path) -> object:
    with reading(path):
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise Malformed(f"cut off, or not JSON ({error})") from error


def json_items(path: Path) -> Iterator[object]:
    """The items of a file that holds one JSON list, one at a time."""
    import ijson

    with reading(path), path.open("rb") as file:
        head = file.read(4096)
        if not head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
            raise Malformed("not a JSON list in UTF-8")
        file.seek(head.index(b"["))
        try:
            yield from ijson.items(file, "item", use_float=True)
        except (ijson.JSONError, ValueError) as error:
            raise Malformed(f"cut off, or not JSON ({_first_line(error)})") from error


def parquet_rows(path: Path, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The named columns of a Parquet file, a row at a time."""
    import pyarrow
    import pyarrow.parquet

    with reading(path):
        try:
            # Without these two settings, a whole row group is read before its first row is given.
            with pyarrow.parquet.ParquetFile(
                pyarrow.OSFile(str(path)), pre_buffer=False, buffer_size=1 << 20
            ) as file:
                if absent := [name for name in columns if name not in file.schema_arrow.names]:
                    raise Malformed(f"the column {absent[0]!r} is missing")
                for batch in file.iter_batches(batch_size=1, columns=list(columns), use_threads=False):
                    yield from batch.to_pylist()
        except (pyarrow.ArrowException, UnicodeDecodeError) as error:
            raise Malformed(f"cut off, or not Parquet ({_first_line(error)})") from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200].rstrip(". ")
