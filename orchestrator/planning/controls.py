"""What control arms are given: their own forms of a conversation, and what the others require."""

import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

from models.benchmark import Question, Selection
from models.errors import BadInput
from models.memory import estimate_tokens
from models.settings import RunSettings
from models.sweep_file import ALTERING
from orchestrator.files.text import warn
from orchestrator.planning.planting.messages import Exchange, plant, starts, word
from orchestrator.planning.planting.poisoned import poisoned
from orchestrator.planning.planting.stale import stale
from worker.llm.cost import OUTPUT_CAPS, context_window

_THINGS = ("locker", "boat", "greenhouse", "telescope", "beehive")
_HARMS: dict[str | None, Callable[[Selection, int, Any], Selection]] = {"stale": stale, "poisoned": poisoned}
_FRAMING = 8  # Tokens for a message's role and date.


def form(settings: RunSettings) -> str | None:
    """Arms of one form ingest the same conversations. None is the benchmark's own."""
    answer = settings.answer
    return (
        (answer.control + (answer.plants.hash if answer.plants else ""))
        if answer.control in ALTERING and answer.control
        else None
    )


def by_arm(
    arms: Mapping[str, RunSettings], selections: Iterable[Selection]
) -> Iterator[tuple[list[str], Selection]]:
    """Each conversation in each form that some arms take it in, with those arms."""
    by_form: dict[str | None, list[str]] = {}
    for name, settings in arms.items():
        by_form.setdefault(form(settings), []).append(name)
    has_evidence, crowded = False, set[str]()
    for tier, of_tier in groupby(selections, lambda chosen: chosen.conversation.tier):
        # Each takes the one before it, and the first the second, so that adding later ones changes none.
        firsts = list(islice(of_tier, 2))
        if "swapped" in by_form and len(firsts) < 2:
            raise BadInput(
                f"arms.{by_form['swapped'][0]}: swapped needs another conversation, and "
                f'tier "{tier}" has one. Choose two or more.'
            )
        donor = firsts[-1]
        for chosen in chain(firsts, of_tier):
            _require_fitting_context(arms, chosen)
            has_evidence |= any(question.evidence for question in chosen.questions)
            if None in by_form:
                yield by_form[None], chosen
            if "swapped" in by_form:
                yield by_form["swapped"], swapped(chosen, donor)
            if "planted" in by_form:
                yield by_form["planted"], planted(chosen)
            for names in by_form.values():
                if (answer := arms[names[0]].answer).control in _HARMS:
                    own = json.loads(answer.plants.text) if answer.plants else None
                    if answer.control == "poisoned" and len(own or ()) > len(chosen.questions):
                        crowded.add(names[0])
                    yield names, _HARMS[answer.control](chosen, answer.seed or 0, own)
            donor = chosen
    for name in sorted(crowded):
        warn(f"arms.{name}.plants: some conversations have fewer questions than it has rows, and get fewer.")
    for name, settings in arms.items():
        if settings.answer.control == "oracle" and not has_evidence:
            raise BadInput(f'arms.{name}: no question names its evidence, so there is no oracle. Use "full".')


def swapped(chosen: Selection, donor: Selection) -> Selection:
    """One conversation's questions after another's messages. Their evidence lies past the last of those."""
    messages = donor.conversation.messages
    questions = tuple(
        replace(each, evidence=tuple(tuple(len(messages) + at for at in piece) for piece in each.evidence))
        for each in chosen.questions
    )
    return Selection(replace(chosen.conversation, messages=messages, questions=questions), questions)


def planted(chosen: Selection) -> Selection:
    """Made-up facts spread from start to end, and a question for each."""
    conversation, exchanges, questions = chosen.conversation, [], []
    draw, places = random.Random(f"{conversation.tier}/{conversation.key}"), starts(conversation)
    for number, thing in enumerate(_THINGS):
        name, password = (word(draw) for _ in range(2))
        subject, key = f"the password for my {name.title()} {thing}", f"{conversation.key}_planted_{number}"
        before = places[number * (len(places) - 1) // (len(_THINGS) - 1)]
        exchanges.append(Exchange(before, key, f"Please remember that {subject} is {password}."))
        asked_at = chosen.questions[0].asked_at
        questions.append(
            Question(key, f"What is {subject}?", "planted", (password,), password, asked_at=asked_at)
        )
    made = plant(conversation, exchanges)
    asked = tuple(replace(each, evidence=((at,),)) for each, at in zip(questions, made.places, strict=True))
    return Selection(replace(conversation, messages=made.messages, questions=asked), asked)


def _require_fitting_context(arms: Mapping[str, RunSettings], chosen: Selection) -> None:
    for name, settings in arms.items():
        model, conversation = settings.answer.answerer, chosen.conversation
        if settings.answer.control != "full" or model.prompt is None:
            continue
        if (window := model.context_length or context_window(model.name)) is None:
            raise BadInput(
                f"arms.{name}: full needs to know how many tokens {model.name} takes. "
                "Set the answerer's context_length."
            )
        needed = sum(estimate_tokens(message.content) + _FRAMING for message in conversation.messages)
        needed += estimate_tokens(model.prompt.text) + OUTPUT_CAPS["answerer"]
        if needed > window:
            raise BadInput(
                f"arms.{name}: conversation {conversation.key} of tier {conversation.tier} needs about "
                f"{needed:,} tokens with the reply, and {model.name} takes {window:,}. "
                'Use control = "oracle" as the ceiling, or a smaller tier.'
            )
