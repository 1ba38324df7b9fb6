"""The members of a zip, read as streams under the same limits as a file. Nothing is unpacked to disk."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from models.errors import BadInput
from orchestrator.files import json_records, text

MOST_PACKED = 200  # Unpacked bytes per byte of a large zip. Logs reach a few dozen, and a zip bomb 1,000.
# zipfile bounds what one read unpacks only for deflate. This much of Zstandard or LZMA is at most 135 MB.
_READ = 4096


@dataclass(frozen=True, slots=True)
class Member:
    """A file in a zip that is open."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo
    path: Path  # For messages: the zip's path, and then the member's name.

    def blocks(self, limit: int) -> Iterator[bytes]:
        text.check_size(self.path, self.info.file_size, limit)
        if self.info.flag_bits & 1:
            raise BadInput(f"{self.path}: it is encrypted. Unpack the zip with its password first.")
        if self.info.compress_type == zipfile.ZIP_BZIP2:  # Even a small read of it can be gigabytes.
            raise _unsupported(self.path)
        with _refusing(self.path):
            file = self.archive.open(self.info)
        with file:
            yield from text.unpacked(self.path, io.BufferedReader(_SmallReads(self.path, file)), limit)

    def read_bytes(self) -> bytes:
        return b"".join(self.blocks(text.MAX_HELD))

    def read_json(self) -> object:
        return json_records.read(self.path, self.read_bytes())

    def stream_json(self, **options: Any) -> Iterator[tuple[int, object]]:
        pieces = text.decoded(self.path, self.blocks(text.MAX_STREAMED))
        return json_records.stream(self.path, pieces, **options)


def is_zip(path: Path) -> bool:
    """By its first bytes, so also a zip that is cut off. An xlsx workbook is a zip too."""
    try:
        with path.open("rb") as file:
            return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    except OSError:
        return False  # Whatever reads it next gives the cause.


@contextmanager
def members(path: Path) -> Iterator[dict[str, Member]]:
    """The files by name, in the zip's order. Of two with one name, the later counts, as in an update."""
    with _refusing(path):
        archive = zipfile.ZipFile(path)
    with archive:
        size = sum(info.file_size for info in archive.infolist())
        if size > max(text.MAX_HELD, MOST_PACKED * path.stat().st_size):
            raise BadInput(
                f"{path}: it unpacks to {size / text.MB:,.0f} MB, over the limit of {MOST_PACKED} times its "
                "size. If you trust it, unpack it first."
            )
        yield {
            info.filename: Member(archive, info, path / info.filename.lstrip("/"))
            for info in archive.infolist()
            if not info.filename.endswith("/")
        }


class _SmallReads(io.RawIOBase):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _refusing(self._path):
            data = self._file.read(min(len(buffer), _READ))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        raise _unsupported(path) from None
    except (FileNotFoundError, PermissionError) as error:
        raise BadInput(f"Cannot read the file {path}: {error.strerror}.") from None
    except Exception as error:  # zipfile passes on whatever each method's decompressor raises.
        raise BadInput(f"{path}: the zip is cut off or damaged ({error}). Copy it again.") from None


def _unsupported(path: Path) -> BadInput:
    return BadInput(f"{path}: memsweep cannot read the method that packed it. Unpack the zip first.")
