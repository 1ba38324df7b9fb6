"""The logs at a path, read once: their chats by key, and the conversations that the chats make up."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from models.benchmark import Message
from models.errors import BadInput
from models.sweep_file import Columns
from orchestrator.benchmarks.custom import chats, finding, joining
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import ALL, COPIED, Reading
from orchestrator.benchmarks.custom.spool import Spool
from orchestrator.benchmarks.custom.summary import Summary
from orchestrator.benchmarks.notices import warn_of_unread
from orchestrator.files.text import MB, warn
from orchestrator.rendering.text import counted, listed

MOST_JOINED = 350 * MB  # Of memory, for one history.
_PER_MESSAGE = 300  # Bytes beside its text: the record, its id and its time.
_ALONE = "Such a chat stays a conversation of its own."
_UNDATED = "The time is missing from {}. Such chats come first, in the order of the logs."


@dataclass(frozen=True, slots=True)
class Entry:
    place: int  # In the spool.
    file: Path
    where: str
    time: datetime | None
    group: str | None
    messages: int
    has_questions: bool
    began: datetime | None  # If it may repeat another chat's messages: when it was made, or else last used.


class ChatIndex:
    def __init__(
        self,
        path: Path,
        sheet: Path | None = None,
        columns: Columns | None = None,
        group_by: str | None = None,
    ) -> None:
        self._path, self._spool = path, Spool()
        self._group_by = ALL if group_by and group_by.strip().casefold() == ALL else group_by
        self._reading = reading = Reading(columns, self._group_by)
        self._roles: set[str] = set()
        self._sizes: Counter[str] = Counter()
        self._has_text = False
        self.entries = self._read(sheet)
        self._drop_copies()
        self.conversations = self._grouped()  # The keys of each one's chats, in order.
        self.summary = Summary(
            reading.forms,
            len(self.entries),
            len(self.conversations),
            sum(entry.messages for entry in self.entries.values()),
            dict((+reading.left_out).most_common()),
        )
        self._warn()
        if not self._has_text:
            for key in self.entries:
                self.chat(key)  # A fault in the messages is the likelier cause.
            where = next((entry.where for entry in self.entries.values()), path)
            raise BadInput(
                f"{where}: no text was read from any message. The form is {' and '.join(reading.forms)}. "
                f"{self.summary.omissions or 'Check that the messages were saved with their content.'}"
            )

    def chat(self, key: str) -> Chat:
        chat = self._spool.get(self.entries[key].place)
        if chat.refusal:
            raise BadInput(chat.refusal)
        return chat

    def messages(self, conversation: str) -> tuple[Message, ...]:
        def each_chat() -> Iterator[tuple[str, tuple[Message, ...]]]:
            return ((key, chats.messages(self.chat(key))) for key in self.conversations[conversation])

        if self._group_by is None:
            return next(each_chat())[1]
        keeps_ids = chats.can_be_cited([each.source_id for _, messages in each_chat() for each in messages])
        return joining.joined(each_chat(), keeps_ids=keeps_ids)

    def _read(self, sheet: Path | None) -> dict[str, Entry]:
        found: dict[str | tuple[Path, int], Entry] = {}  # One with no id has its file and number.
        numbers: Counter[Path] = Counter()
        for form, chat in finding.chats(self._path, sheet, self._reading):
            numbers[chat.file] += 1
            key = chat.key or (chat.file, numbers[chat.file])
            has_text = any(each.has_text for each in chat.said)
            if not (has_text or chat.is_exact or chat.refusal):
                self._reading.left_out["chats with no text"] += 1
                continue
            self._has_text |= has_text
            if earlier := found.get(key):
                before = self._spool.get(earlier.place)
                if earlier.file != chat.file and before.said == chat.said and before.groups == chat.groups:
                    self._reading.left_out["second copies of a chat"] += 1
                    continue
                if not form.is_transcript:
                    raise _twice(str(key), earlier, chat.where, chat.file)
                first, second = sorted((before, chat), key=lambda each: each.time or datetime.min)
                had = set(first.said)
                chat = replace(first, said=[*first.said, *(each for each in second.said if each not in had)])
            found[key] = self._entry(chat, form.has_forks)
        entries: dict[str, Entry] = {}
        for key, entry in found.items():
            name = key if isinstance(key, str) else self._default_key(*key, numbers[key[0]])
            if entries.setdefault(name, entry) is not entry:
                raise _twice(name, entries[name], entry.where, entry.file)
        return entries

    def _default_key(self, file: Path, number: int, in_file: int) -> str:
        """Among several files it has the file's name, so that adding a file changes no other key."""
        if sum(self._reading.forms.values()) == 1:
            return str(number)
        name = finding.SUFFIX.sub("", file.relative_to(self._path).as_posix())
        return name if in_file == 1 else f"{name}-{number}"

    def _entry(self, chat: Chat, may_be_fork: bool) -> Entry:
        if len(chat.groups) > 1:
            raise BadInput(
                f"{chat.where}: this chat has several values of {self._group_by} "
                f"({listed(sorted(chat.groups))}), so benchmark.group_by cannot place it. "
                "Give each chat its own id, or group by another key."
            )
        group = ALL if self._group_by == ALL else next(iter(chat.groups), None)
        if group:
            self._sizes[group] += sum(sys.getsizeof(each.content) + _PER_MESSAGE for each in chat.said)
            if self._sizes[group] > MOST_JOINED:
                raise BadInput(
                    f"{self._path}: the history {group!r} is over the limit of {MOST_JOINED / MB:,g} MB of "
                    "memory. Join fewer chats, or leave benchmark.group_by out."
                )
        self._roles.update(each.role for each in chat.said)
        has_questions = bool(chat.row.cells["questions"])
        began = (chat.started or chat.said[-1].time or datetime.min) if may_be_fork else None
        place = self._spool.put(chat)
        return Entry(place, chat.file, chat.where, chat.time, group, len(chat.said), has_questions, began)

    def _drop_copies(self) -> None:
        """In one history, a message that forks share stays only in the oldest of them."""
        forks = [(key, entry) for key, entry in self.entries.items() if entry.began and entry.group]
        seen: dict[str | None, set[int]] = defaultdict(set)
        for key, entry in sorted(forks, key=lambda each: each[1].began or datetime.min):
            chat, earlier = self._spool.get(entry.place), seen[entry.group]
            own = [each for each in chat.said if not (each.id and hash(each) in earlier)]
            earlier.update(map(hash, own))
            self._reading.left_out[COPIED] += len(chat.said) - len(own)
            if not own:
                del self.entries[key]
            elif len(own) < len(chat.said):
                chat = replace(chat, said=own)
                place = self._spool.put(chat)
                self.entries[key] = replace(entry, place=place, time=chat.time, messages=len(own))

    def _grouped(self) -> dict[str, list[str]]:
        groups = {entry.group for entry in self.entries.values()} - {None}
        if self._group_by and self._has_text and not groups:
            unread = listed([repr(key) for key in self._reading.unread], 20)
            raise BadInput(
                f"benchmark.group_by: no chat in {self._path} has a value for {self._group_by!r}. "
                f"Name another key{unread and f' (such as {unread})'}, "
                'or write "all" if the chats are one person\'s.'
            )
        conversations: dict[str, list[str]] = {}
        for key, entry in self.entries.items():
            if entry.group is None and key in groups:
                raise BadInput(
                    f"{entry.where}: it has no {self._group_by}, and its id is a group's. Add one."
                )
            conversations.setdefault(entry.group or key, []).append(key)
            if self._group_by and entry.group is None:
                self._reading.cautions[f"{self._group_by} is missing from {{}}. {_ALONE}"] += 1
        for keys in conversations.values():
            keys.sort(key=lambda key: self.entries[key].time or datetime.min)
            undated = sum(self.entries[key].time is None for key in keys) if len(keys) > 1 else 0
            self._reading.cautions[_UNDATED] += undated
        return conversations

    def _warn(self) -> None:
        reading = self._reading
        warn_of_unread(self._path, (key for key in reading.unread if values.plain(key) not in reading.used))
        if roles := [repr(role[:60]) for role in sorted(self._roles - set(message.ROLES.values()))]:
            warn(
                f"{self._path}: these roles are kept as they are, and do not count as user: "
                f"{listed(roles, 20)}."
            )
        for caution, count in (+reading.cautions).items():
            warn(f"{self._path}: {caution.replace('{}', counted(count, 'chat'))}")


def _twice(key: str, earlier: Entry, where: str, file: Path) -> BadInput:
    place = f"on {earlier.where.removeprefix(f'{file}, ')}" if earlier.file == file else f"in {earlier.where}"
    return BadInput(f"{where}: the id {key!r} is already {place}. Join or rename the two.")
