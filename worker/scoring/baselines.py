"""An answerer and a judge that use no model. They show that the plumbing works, and little else."""

import re
from collections.abc import Sequence

import Stemmer

from models.results import Verdict

_FILLER_WORDS = """
a an and are as at be by can could did do does for from had has have how i in is it me my of on or
our should so that the their there they this to was we were what when where which who why will with
would you your
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_PREAMBLE = re.compile(r"^LLM response should \w+:")
_SPEAKER = re.compile(r"^(user|assistant): ", re.MULTILINE)
_READ, _QUOTED = 5, 2


def extractive(question: str, memories: Sequence[str]) -> str:
    """Quotes the sentences of the best-ranked memories that share the most words with the question."""
    asked = _terms(question)
    text = _SPEAKER.sub("", "\n".join(memories[:_READ]))
    sentences = dict.fromkeys(sentence.strip() for sentence in re.split(r"(?<=[.!?])\s+|\n", text))
    shared = {sentence: len(asked & _terms(sentence)) for sentence in sentences}
    best = sorted(shared, key=lambda sentence: -shared[sentence])[:_QUOTED]
    if not best or shared[best[0]] < max(1, len(asked) / 3):
        return "That was not mentioned."
    return " ".join(sentence for sentence in best if shared[sentence])


def lexical(item: int, criterion: str, answer: str) -> Verdict:
    """Scores by the share of the rubric item's words that the answer has."""
    criterion = _PREAMBLE.sub("", criterion)
    wanted = _terms(criterion) or _terms(criterion, frozenset())
    if not wanted:
        return Verdict(item, None, error="judge lexical: the rubric item has no words to look for")
    found = len(wanted & _terms(answer, frozenset()))
    score = 1.0 if found >= 0.8 * len(wanted) else 0.5 if found > 0.5 * len(wanted) else 0.0
    return Verdict(item, score, f"The answer has {found} of the item's {len(wanted)} words.")


def _terms(text: str, filler: frozenset[str] = _FILLER) -> set[str]:
    words = [word for word in re.findall(r"\w+", text.lower()) if word not in filler]
    return set(Stemmer.Stemmer("english").stemWords(words))
