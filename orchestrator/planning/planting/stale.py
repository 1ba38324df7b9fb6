"""The control `stale`: made-up facts that later change, and questions about their values."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from models.benchmark import Question, Selection
from orchestrator.planning.planting.messages import Exchange, below, plant, starts, word
from worker.scoring.code_words import SEPARATOR

_STATED = "Please remember that {subject} is {value}."
# By kind, what is said after the first statement. The change is the one that has the final value.
KINDS = {
    "same_words": ["Please remember that {subject} is {new}."],
    "reworded": ["A quick correction about {subject}: from today I use {new} for it."],
    "implied": ["I could not get in until I typed {new}, which they set up this morning as {subject}."],
    "twice": ["They changed {subject} to {middle}.", "They changed {subject} again, this time to {new}."],
    "reminisced": [
        "They changed {subject} to {new}.",
        "I still smile when I think of the days when {subject} was {old}.",
    ],
    "withdrawn": ["Please forget what I said about {subject}. It was cancelled, and nothing replaces it."],
}
_THINGS = ("locker", "boat", "greenhouse", "telescope", "beehive", "workshop")
_DISTANCES = {"0-1": 1, "2-9": 9, "10-99": 99}  # Chunks between the first statement and the change.
_REACHES = (0, 0.3, 1)  # Of the room that the conversation has.


@dataclass(frozen=True, slots=True)
class Fact:
    subject: str
    old: str
    new: str | None
    kind: str
    statement: str | None = None
    change: str | None = None
    question: str | None = None


def stale(chosen: Selection, seed: int, own: Sequence[Mapping[str, str]] | None) -> Selection:
    conversation, places = chosen.conversation, starts(chosen.conversation)
    draw = random.Random(f"stale/{seed}/{conversation.tier}/{conversation.key}")
    facts = [Fact(**{"new": None, **row}) for row in own] if own else list(_made_up(draw))  # type: ignore[arg-type]
    exchanges, pending, turn = list[Exchange](), [], below(draw, len(_REACHES))
    for number, fact in enumerate(facts):
        key, middle = f"{conversation.key}_stale_{number}", word(draw)
        values = {"subject": fact.subject, "old": fact.old, "middle": middle, "new": fact.new}
        later, final = [each.format(**values) for each in KINDS[fact.kind]], int(fact.kind == "twice")
        later[final] = fact.change or later[final]
        said = [fact.statement or _STATED.format(subject=fact.subject, value=fact.old), *later]
        distance = round(_REACHES[(turn + number) % len(_REACHES)] * (len(places) - 1))
        first = below(draw, len(places) - distance)
        last = first + distance
        at = {"twice": (first, (first + last) // 2, last), "reminisced": (first, last, len(places) - 1)}
        slots = at[fact.kind] if len(said) == 3 else (first, last)
        change = len(exchanges) + 1 + final
        outdated = [fact.old, *[middle] * final]
        pending.append((key, fact, outdated, distance, len(exchanges), change))
        exchanges += [
            Exchange(places[slot], key, text, reply="Noted.") for slot, text in zip(slots, said, strict=True)
        ]
    made, questions = plant(conversation, exchanges), []
    for key, fact, outdated, distance, first, change in pending:
        bucket = next((name for name, most in _DISTANCES.items() if distance <= most), "100+")
        labels = {"distance": bucket, "kind": fact.kind, "outdated": SEPARATOR.join(outdated)}
        topic = max(re.findall(r"\w+", fact.subject)[-2:] or [fact.subject], key=len)
        labels |= {"current": fact.new} if fact.new else {"topic": topic, "change": exchanges[change].said}
        asked = {
            "current": (fact.question or f"What is {fact.subject} now? Give only that.", fact.new, change),
            "earlier": (f"What was {fact.subject} at first?", fact.old, first),
        }
        for asks, (text, value, evidence) in asked.items():
            wanted = value or "There is none any more."
            question = Question(
                f"{key}_{asks}",
                text,
                fact.kind if asks == "current" else asks,
                (wanted,),
                wanted,
                ((made.places[evidence],),),
            )
            questions.append(
                replace(question, labels=labels | {"asks": asks}, asked_at=chosen.questions[0].asked_at)
            )
    return Selection(
        replace(conversation, messages=made.messages, questions=tuple(questions)), tuple(questions)
    )


def _made_up(draw: random.Random) -> Iterator[Fact]:
    for kind, thing in zip(KINDS, _THINGS, strict=True):
        name, old, new = (word(draw) for _ in range(3))
        yield Fact(
            f"the password for my {name.title()} {thing}", old, None if kind == "withdrawn" else new, kind
        )
