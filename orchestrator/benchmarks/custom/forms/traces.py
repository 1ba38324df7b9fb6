"""Chats from traces. A trace is usually one turn, and each model call in it repeats the history so far."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms.form import SEVERAL_USERS, Reading
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.files import text

OTHER_STEPS = "steps other than calls of a model or a tool"
UNREAD = "inputs in which no message was found"
_REPEATS = "repeats of an earlier message"
_INNER = "model calls inside a turn, apart from their tool calls"
_SEVERAL_PROMPTS = (
    "In {}, a trace has several prompts, and all count as the user's. If some are the application's, "
    "record the user's message and the reply as the trace's input and output."
)


class Step(NamedTuple):
    start: datetime | None
    end: datetime | None
    input: list[Said]
    output: list[Said]


@dataclass(slots=True)
class Trace:
    file: Path
    where: str
    session: str | None = None
    user: str | None = None
    groups: frozenset[str] = frozenset()
    whole: Step | None = None  # What the application was given, and what it gave back.
    roots: list[Step] = field(default_factory=list)  # Its outermost steps. If it has one, that is the whole.
    calls: list[Step] = field(default_factory=list)
    tools: list[Step] = field(default_factory=list)  # Their results, for when no model call has them.


def check_size(files: Sequence[LogFile]) -> None:
    """A session's traces may be in any of the files, so all are held."""
    where = f"{files[0].path} with the other files of traces" if len(files) > 1 else files[0].path
    text.check_size(where, sum(file.size for file in files), text.MAX_HELD)


def chats(traces: dict[str, Trace], reading: Reading) -> Iterator[Chat]:
    turns = [(id, trace, steps) for id, trace in traces.items() if (steps := _steps(trace, reading))]
    turns.sort(key=lambda turn: turn[2][0].start or datetime.min)
    histories: dict[str, _History] = {}
    endings: dict[tuple[str | None, int], str] = {}  # Of the chats that have no session id.
    for id, trace, steps in turns:
        key = trace.session or endings.pop((trace.user, _ending(steps[0].input)), id)
        history = histories.setdefault(key, _History(trace))
        history.add(trace, steps, reading)
        if not trace.session and (ending := _ending(history.said)):
            endings[trace.user, ending] = key
    for key, history in histories.items():
        reading.cautions[SEVERAL_USERS] += len(history.users - {None}) > 1
        reading.cautions[_SEVERAL_PROMPTS] += history.has_several_prompts
        yield Chat(history.first.file, history.first.where, key, history.said, groups=history.groups)


def _steps(trace: Trace, reading: Reading) -> list[Step]:
    """The whole turn is preferred: an inner prompt, as for a guard or a sub-agent, is not the user's."""
    calls = _outside_tools([call for call in trace.calls if call.input or call.output], trace.tools, reading)
    whole = trace.whole or (trace.roots[0] if len(trace.roots) == 1 else None)
    if not (whole or calls):
        reading.left_out["tool results outside any chat"] += len(trace.tools)
        return _by_end(trace.roots)
    has_results = any(each.role == "tool" for call in calls for each in (*call.input, *call.output))
    reading.left_out[_REPEATS] += len(trace.tools) if has_results else 0
    inner = _by_end(calls if has_results else calls + trace.tools)
    if inner and (first := min(inner, key=lambda step: step.start or datetime.max)) is not inner[0]:
        inner.insert(0, first._replace(output=[]))  # It encloses others, so its prompt came before theirs.
    if whole is None:
        return inner
    if any(call.input for call in calls) and (
        _has_several_turns(calls) or not (whole.input and whole.output)
    ):
        return inner
    if whole.output:
        reading.left_out[_INNER] += len(calls)
        inner = [] if any(each.role == "tool" for each in whole.output) else list(map(_tool_use, inner))
    reply = [each for each in whole.output if each.role != "system"]  # An agent may return its whole state.
    return [whole._replace(output=[]), *inner, whole._replace(input=[], output=reply)]


def _outside_tools(calls: list[Step], tools: Sequence[Step], reading: Reading) -> list[Step]:
    """A call made while a tool ran is the tool's own, as a sub-agent's is."""
    periods = [(each.start, each.end) for each in tools if each.start and each.end and each.output]
    outside = [
        call
        for call in calls
        if not (call.start and call.end and any(a <= call.start < call.end <= b for a, b in periods))
    ] or calls
    reading.left_out["model calls that a tool or a sub-agent made"] += len(calls) - len(outside)
    return outside


def _by_end(steps: Iterable[Step]) -> list[Step]:
    """So that a step which encloses others gives its reply after theirs."""
    return sorted(steps, key=lambda step: step.end or step.start or datetime.min)


def _has_several_turns(calls: Sequence[Step]) -> bool:
    """Whether the user answered a reply within this one trace."""
    replies = {_identity(each) for call in calls for each in call.output if not _is_tool_use(each)}
    pairs = (pair for call in calls for pair in pairwise(call.input))
    return any(after.role == "user" and _identity(before) in replies for before, after in pairs)


def _tool_use(step: Step) -> Step:
    given, returned = filter(_is_tool_use, _last_turn(step.input)), filter(_is_tool_use, step.output)
    return step._replace(input=list(given), output=list(returned))


class _History:
    def __init__(self, first: Trace) -> None:
        self.first, self.groups = first, first.groups
        self.said: list[Said] = []
        self.users: set[str | None] = set()
        self.has_several_prompts = False
        self._counts: Counter[int] = Counter()
        self._in_trace: set[int] = set()

    def add(self, trace: Trace, steps: Sequence[Step], reading: Reading) -> None:
        self.groups |= trace.groups
        self.users.add(trace.user)
        # Calls that continue one conversation start with the same prompt.
        prompts = {next((each.content for each in step.input if each.role == "user"), None) for step in steps}
        self.has_several_prompts |= len(prompts - {None}) > 1
        self._in_trace.clear()
        for step in steps:
            asks = bool(step.input) and step.input[-1].role != "assistant"
            self._add((), step.input, int(asks), step.start, reading)
            reply = _last_turn(step.output)
            # An output may be the application's whole state, with the history in it.
            before = step.input if len(reply) == len(step.output) else ()
            self._add(before, step.output, len(reply), step.end or step.start, reading)

    def _add(
        self,
        before: Sequence[Said],
        said: Sequence[Said],
        fresh: int,
        time: datetime | None,
        reading: Reading,
    ) -> None:
        """A user may say "yes" twice, so the last `fresh` messages are new unless this trace had them."""
        seen, known, start = Counter(map(_identity, before)), [], len(said) - fresh
        for at, identity in enumerate(map(_identity, said)):
            seen[identity] += 1
            was_said = seen[identity] <= self._counts[identity]
            known.append(was_said and (at < start or identity in self._in_trace))
        # Before a reply that is known, a new message is an old one in other words, or a summary.
        last = max((at for at in range(start) if known[at] and said[at].role == "assistant"), default=0)
        for at, each in enumerate(said):
            if known[at]:
                reading.left_out[_REPEATS] += 1
            elif at < last:
                reading.left_out["messages put into the history afterwards"] += 1
            else:
                self.said.append(each._replace(time=time))
                self._counts[_identity(each)] += 1
                self._in_trace.add(_identity(each))


def _last_turn(said: Sequence[Said]) -> Sequence[Said]:
    """What follows the user's last message."""
    return said[max((at + 1 for at, each in enumerate(said) if each.role == "user"), default=0) :]


def _ending(said: Sequence[Said]) -> int:
    """Stands for the last reply and the prompt before it. 0 if there is no reply."""
    replies = [at for at, each in enumerate(said) if each.role == "assistant"]
    prompts = [each for each in said[: replies[-1]] if each.role == "user"] if replies else []
    return hash((_identity(prompts[-1]), _identity(said[replies[-1]]))) if prompts else 0


def _is_tool_use(said: Said) -> bool:
    return said.role in ("tool", "function") or (said.role == "assistant" and "[tool call] " in said.content)


@lru_cache(maxsize=4096)
def _identity(said: Said) -> int:
    """Copies of a tool's call or result differ in spacing, quoting and the order of keys."""
    if _is_tool_use(said):
        return hash((said.role, *sorted(re.findall(r"\w+", said.content))))
    return hash((said.role, said.content.strip()))
