"""What is stored that the next `run` would not do again: the sweep's own results, and replies to reuse."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from sqlalchemy import Connection

from models.benchmark import Selection
from models.results import Run
from models.revisions import sweep_of
from models.settings import RunSettings, Stage, digest, essentials
from models.store.queue import sweeps
from models.store.reading import finished
from models.store.reading.finished import Finished
from models.sweep_file import SweepFile
from orchestrator.planning import conflicts, controls, steps
from orchestrator.planning.earlier import reused_sweep
from worker.faults import Blocked
from worker.memory.catalog import backend_class

Callee = tuple[Stage, str | None]  # A stage, and the role that is called in it. None is the backend.
WRITES: Callee = ("ingest", None)
SEARCHES: Callee = ("answer", None)


def call_keys(settings: RunSettings) -> dict[Callee, str]:
    """Two arms with the same key make the same calls to that callee."""
    ingest, models = settings.ingest, {role: essentials(model) for role, model in settings.models.items()}
    ingest_key, answer_key, _ = steps.keys(settings, [controls.form(settings)], (), {})
    # Steps that differ still share an equal call, so extractions and embedded questions have their own keys.
    return {
        WRITES: ingest_key,
        SEARCHES: answer_key,
        ("ingest", "extractor"): digest(ingest.unit, ingest.filters, models.get("extractor")),
        ("ingest", "embedder"): ingest_key,
        ("answer", "embedder"): digest(models.get("embedder")),
        ("answer", "answerer"): answer_key,
        ("judge", "judge"): digest(answer_key, essentials(settings.judge)),
    }


@dataclass(frozen=True, slots=True)
class Done:
    """Of one arm, repeat and conversation."""

    items: Mapping[Callee, Collection[Hashable]]
    ended: Collection[Stage] = ()  # What these stages lack has failed, and is left to `rerun`.


class StoredWork:
    def __init__(
        self, db: Connection, file: SweepFile, arms: Mapping[str, RunSettings], *, revise: bool
    ) -> None:
        revisions = sweeps.revisions(db, file.name)
        self.sweep = revisions[-1] if revisions and not revise else None  # The one that would be resumed.
        self._arms, self._finished = arms, cache(partial(finished.of_run, db))
        self._keys = {name: call_keys(settings) for name, settings in arms.items()}
        self._own: dict[steps.Place, tuple[Run, dict[Callee, str]]] = {}
        self._runs: dict[tuple[Callee, str, str, int], list[Run]] = defaultdict(list)
        # Whether `run` would refuse the file. Other data is found only as `done` meets it.
        self.is_altered = False
        reused = reused_sweep(db, file.reuse)
        shared = {sweep_of(each.name) for each in sweeps.every(db) if each.id == reused} | {file.name}
        ids = [each.id for name in shared for each in sweeps.revisions(db, name)]
        for run in sweeps.runs_of_all(db, ids):
            with suppress(Blocked):  # It was imported, or its backend is no longer installed.
                keys = call_keys(run.settings)
                for callee, key in keys.items():
                    self._runs[callee, key, run.tier, run.repeat].append(run)
                if self._is_own(run) and run.arm in arms:
                    self._own[run.arm, run.tier, run.repeat] = run, keys
                    self.is_altered |= any(conflicts.of_settings(db, run, arms[run.arm]))

    def __bool__(self) -> bool:
        return bool(self._runs)

    def done(self, arm: str, repeat: int, chosen: Selection, data: str) -> Done:
        """`data` is the conversation's digest."""
        conversation, keys, backend = chosen.conversation, self._keys[arm], self._arms[arm].ingest.backend
        is_outside = backend_class(backend.name).traits.outside
        items: dict[Callee, set[Hashable]] = defaultdict(set)
        for callee, key in keys.items():
            # A backend is written to anew, and what it then returns decides which replies fit.
            needs_own = callee == WRITES or (is_outside and callee[1] in ("answerer", "judge"))
            for run in self._runs.get((callee, key, conversation.tier, repeat), ()):
                found = self._finished(run.id).get(conversation.key)
                if found and found.digest == data and (not needs_own or self._is_own(run)):
                    items[callee].update(_items(found, callee))
        stored = self._own.get((arm, conversation.tier, repeat))
        if stored is None or (own := self._finished(stored[0].id).get(conversation.key)) is None:
            return Done(items)
        self.is_altered |= own.digest != data or own.asked != {each.key for each in chosen.questions}
        changed = {callee[0] for callee, key in stored[1].items() if key != keys[callee]}
        if "ingest" not in changed:
            items[SEARCHES].update(own.searched)
        return Done(items, own.ended - changed)

    def _is_own(self, run: Run) -> bool:
        return self.sweep is not None and run.sweep == self.sweep.name


def _items(found: Finished, callee: Callee) -> Collection[Hashable]:
    every: dict[Callee, Collection[Hashable]] = {
        WRITES: () if found.is_released else range(found.written),
        SEARCHES: (),  # Each arm makes its own.
        ("ingest", "extractor"): found.extracted,
        ("ingest", "embedder"): range(found.written),
        ("answer", "embedder"): found.searched,
        ("answer", "answerer"): found.answered,
        ("judge", "judge"): found.judged,
    }
    return every[callee]
