"""What the model wrote for each excerpt, and the flaws that show without asking a model."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from models.benchmark import MODEL_WRITTEN, Message, Question
from models.results import Label
from models.words import is_unspaced, words
from orchestrator.features.questions.excerpts import ABSTENTION, SESSIONS, UPDATE, Excerpt
from worker.stages.label import Written

REASONS = {
    "nothing_to_ask": "the model found nothing to ask",
    "bad_evidence": "its evidence is missing, or does not fit its kind",
    "not_standalone": "it refers to the messages that the model was shown",
    "same_words": "it copies the words of its evidence",
    "repeat": "it repeats another question",
    "wrong_from_evidence": "the answerer got it wrong from its evidence",
    "right_without_memory": "the answerer got it right with no memory",
    "changed_later": "the answerer got it wrong once it saw later messages",
    "answer_found": "meant to have no answer, but the answerer gave one after a search",
}
_COPIED_WORDS = 5
_MOST_EVIDENCE = 4  # A weak model cites all that it was shown.


@dataclass(frozen=True, slots=True)
class Draft:
    conversation: str
    question: Question  # With no text if the model wrote none.
    evidence: tuple[Message, ...] = ()
    dropped: str | None = None  # One of REASONS.
    error: str | None = None  # Why it could not be written or checked.

    @property
    def is_kept(self) -> bool:
        return not (self.dropped or self.error)

    @property
    def cited(self) -> list[str]:
        """The ids of its evidence, or none if a message has no id of its own."""
        ids = [each.source_id for each in self.evidence]
        return ids if all(ids) else []


def of_conversation(
    key: str, excerpts: Iterable[Excerpt], replies: Mapping[str, Label], model: str
) -> Iterator[Draft]:
    source = f"{MODEL_WRITTEN} by {re.sub('[,;]', ' ', model)}"  # A cell of labels is split at those marks.
    seen: set[object] = set()
    # In the order of their ids, so that a question added later never displaces an earlier one.
    for excerpt in sorted(excerpts, key=lambda each: int(each.key[1:])):
        draft = _draft(key, excerpt, replies[excerpt.key], source)
        if draft.is_kept:
            question = draft.question
            marks: set[object] = {tuple(words(question.text))}
            if question.evidence:
                marks.add((question.evidence, *words(question.rubric[0])))
            if marks & seen:
                draft = replace(draft, dropped="repeat")
            seen |= marks
        yield draft


def _draft(conversation: str, excerpt: Excerpt, reply: Label, source: str) -> Draft:
    blank = Question(excerpt.key, "", excerpt.kind, (), labels={"source": source})
    if reply.error or reply.reason is None:
        return Draft(conversation, blank, error=reply.error)
    written, is_answerable = Written(**json.loads(reply.reason)), excerpt.kind != ABSTENTION
    text = " ".join(written.question.split())
    answer = " ".join(written.answer.split()) if is_answerable else "Not mentioned"
    if not (words(text) and words(answer)):
        return Draft(conversation, blank, dropped="nothing_to_ask")
    cited = set(written.evidence) if is_answerable else set()
    evidence = tuple(each for number, each in enumerate(excerpt.messages, 1) if number in cited)
    positions = tuple((each.position,) for each in evidence)
    question = replace(blank, text=text, rubric=(answer,), reference=answer, evidence=positions)
    dropped = None
    if is_answerable and (len(evidence) < len(cited) or not _fits(excerpt.kind, evidence)):
        dropped = "bad_evidence"
    elif re.search(r"\b(message|session)s? (#?\d|above)", text, re.IGNORECASE):
        dropped = "not_standalone"
    elif any(_copies(text, each.content) for each in evidence):
        dropped = "same_words"
    return Draft(conversation, question, evidence, dropped)


def _fits(kind: str, evidence: Sequence[Message]) -> bool:
    if len(evidence) > _MOST_EVIDENCE:
        return False
    if kind == SESSIONS:
        return len({each.session for each in evidence}) > 1
    return len(evidence) >= (2 if kind == UPDATE else 1)


def _copies(question: str, message: str) -> bool:
    asked, said = (words(text, characters=False) for text in (question, message))
    # In a script without spaces, each of these is a pair of characters, and overlaps the next.
    length = _COPIED_WORDS * (2 if any(map(is_unspaced, asked)) else 1)
    runs = {tuple(asked[at : at + length]) for at in range(len(asked) - length + 1)}
    return any(tuple(said[at : at + length]) in runs for at in range(len(said)))
