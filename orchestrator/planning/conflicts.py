"""The changes to a sweep's file that would alter its stored results."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import Run
from models.settings import RunSettings, differences
from models.store.content import conversations
from models.store.queue import plans
from models.store.queue.plans import Subject

# The role that a setting belongs to, where its name does not say.
_OWNERS = dict.fromkeys(("url", "options", "api"), "backend") | {"protocol": "judge", "order_prompt": "judge"}
_OWNERS["agent"] = "answerer"


class Conflict(BadInput):
    """The caller adds the way out."""

    def __init__(self, sweep: str, changes: Sequence[str]) -> None:
        lines = [f"The sweep {sweep} has stored results that this file would alter:", *dict.fromkeys(changes)]
        super().__init__("\n  ".join(lines))

    def with_advice(self, command: str, price: str = "") -> BadInput:
        return BadInput(
            f"{self}\nTo keep those results, and run the change as the sweep's next revision:\n  {command}\n"
            f"{price}Or undo the change, or start an unrelated sweep with `memsweep run --new`."
        )


def of_settings(db: Connection, run: Run, settings: RunSettings) -> Iterator[str]:
    for name, (old, new) in differences(run.settings, settings).items():
        owner = _OWNERS.get(first := name.partition(".")[0], first)
        if (
            owner not in (*settings.models, "backend")
            or name == "backend"
            or plans.has_results(db, run.id, "backend" if owner == "embedder" else owner)
        ):
            was, now = ("unset" if value is None else value for value in (old, new))
            yield f"arm {run.arm}: {name} was {was}, and is {now}"


def of_data(
    db: Connection, run: Run, earlier: Sequence[Subject], subjects: Mapping[str, Subject]
) -> Iterator[str]:
    for subject in earlier:
        if subjects.get(subject.key, subject).conversation_id != subject.conversation_id:
            yield f'tier "{run.tier}": the data of conversation {subject.key} has changed'
        elif subjects.get(subject.key, subject) != subject:
            yield f'tier "{run.tier}": categories, sample or seed now choose other questions'
    known = {subject.key for subject in earlier}
    unnamed = [subject for subject in earlier if subject.key not in subjects]
    added = [subject for subject in subjects.values() if subject.key not in known]
    if unnamed and added and (twice := _questions(db, unnamed) & _questions(db, added)):
        yield f'tier "{run.tier}": question {min(twice)[0]} is in a new conversation, so it would count twice'


def _questions(db: Connection, subjects: Sequence[Subject]) -> set[tuple[str, str]]:
    found = conversations.questions_by_id(db, [id for subject in subjects for id in subject.question_ids])
    return {(question.key, question.text) for question in found.values()}
