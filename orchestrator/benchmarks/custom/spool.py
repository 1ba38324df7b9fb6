"""Chats kept in a temporary file, so that logs are parsed once and only one conversation is in memory."""

import io
import pickle
import tempfile
import weakref
from contextlib import suppress

from models.errors import BadInput
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.files.text import MB

IN_MEMORY = 16 * MB  # Smaller logs need no file.


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)

    def put(self, chat: Chat) -> int:
        """Returns the place to give to `get`."""
        try:
            place = self._file.seek(0, io.SEEK_END)
            pickle.dump(chat, self._file)
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"Cannot keep the logs' text in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        return place

    def get(self, place: int) -> Chat:
        self._file.seek(place)
        chat: Chat = pickle.load(self._file)
        return chat


def _close(file: io.IOBase) -> None:
    with suppress(OSError):  # On a full disk, it tries again to write what `put` could not.
        file.close()
