"""Reading sets of logs, and having a model label their turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from models.errors import BadInput
from models.settings import Model, digest
from models.store.content import conversations
from orchestrator.benchmarks.custom import loader
from orchestrator.features.studies.corrections import figures, given_labels
from orchestrator.features.studies.corrections.figures import Comparison, Episode, LabelCheck, LogSet
from orchestrator.features.studies.corrections.turns import PROMPT, item, turns_of
from orchestrator.infrastructure import connections
from orchestrator.operations.labelling import Task, labelled
from orchestrator.planning import sweep_reader
from orchestrator.rendering.console import say
from orchestrator.rendering.text import counted


@dataclass(frozen=True, slots=True)
class Study:
    sweep: str
    model: str
    sets: Sequence[LogSet]
    comparison: Comparison | None
    label_check: LabelCheck | None
    exit_status: int


def study(
    paths: Sequence[Path],
    labels: Path | None,
    model: Model,
    name: str | None,
    independent: bool,
    workers: int | None,
    keys_on_workers: bool,
    budget: float | None,
) -> Study:
    sweep = sweep_reader.name(name or f"corrections-{digest(str(paths[0].resolve()))[:8]}")
    # Every file is read before the first call, so that a mistake in one costs nothing.
    sets = list(map(_read, "AB", paths))
    if len(sets) == 2 and not independent and all(map(_is_numbered, sets)):
        say("Both sets' ids are only 1, 2, 3 and so on. If these name different tasks, add --independent.")
    given = given_labels.read(labels, sets) if labels else None
    with connections.database().begin() as db:
        stored = [(conversations.store(db, e.conversation)[0], e) for s in sets for e in s.episodes.values()]
    items = {id: [item(episode.conversation, turn) for turn in episode.turns] for id, episode in stored}
    say(f"{sweep} has {counted(sum(map(len, items.values())), 'turn')} to label.")
    task = Task("corrections", model, PROMPT, items)
    replies, status = labelled(sweep, task, workers, keys_on_workers=keys_on_workers, budget_usd=budget)
    for id, episode in stored:
        for turn in episode.turns:
            if reply := replies.get(id, {}).get(str(turn.position)):
                turn.label, turn.reason, turn.error = reply.label, reply.reason, reply.error
    comparison = figures.compare(*sets, independent=independent) if len(sets) == 2 else None
    label_check = figures.check_labels(sets, given) if given else None
    return Study(sweep, model.name, sets, comparison, label_check, status)


def _read(name: str, path: Path) -> LogSet:
    episodes = {}
    for log in loader.logs(path):
        turns = list(turns_of(log.conversation))
        outcome = log.success, log.latency, log.cost, log.tokens, log.slice
        episodes[log.conversation.key] = Episode(log.conversation, turns, *outcome)
    if not any(episode.turns for episode in episodes.values()):
        raise BadInput(
            f"{path}: no `user` message follows an `assistant` message, so none can be a correction. "
            "Give logs that hold both sides of each conversation."
        )
    return LogSet(name, path, episodes)


def _is_numbered(logs: LogSet) -> bool:
    """As records with no id are, which would then be paired by nothing but their order."""
    return all(key == str(number) for number, key in enumerate(logs.episodes, 1))
