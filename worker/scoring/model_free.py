"""The model-free answerer and judge. They show that a sweep runs, and little else."""

import re
from collections.abc import Sequence

import Stemmer

from models.results import Verdict
from models.words import sentences, words

_FILLER_WORDS = """
a an and are as at be by can could did do does for from had has have how i in is it me my of on or
our should so that the their there they this to was we were what when where which who why will with
would you your
"""
FILLER = frozenset(_FILLER_WORDS.split())
_PREAMBLE = re.compile(r"^LLM response should \w+:")
_SPEAKER = re.compile(r"^(user|assistant): ", re.MULTILINE)
_READ, _QUOTED = 5, 2


def extractive(question: str, memories: Sequence[str]) -> str:
    """Quotes the sentences of the best-ranked memories that share the most words with the question."""
    asked = _terms(words(question))
    text = _SPEAKER.sub("", "\n".join(memories[:_READ]))
    shared = {sentence.strip(): len(asked & _terms(words(sentence))) for sentence in sentences(text)}
    best = sorted(shared, key=lambda sentence: -shared[sentence])[:_QUOTED]
    if not best or shared[best[0]] < max(1, len(asked) / 3):
        return "That was not mentioned."
    return " ".join(sentence for sentence in best if shared[sentence])


def lexical(item: int, criterion: str, answer: str) -> Verdict:
    """Scores by the share of the rubric item's words that the answer has."""
    # Single characters would give credit for another word that is spelled with the same ones.
    item_words = words(_PREAMBLE.sub("", criterion), characters=False)
    wanted = _terms(item_words) or _terms(item_words, frozenset())
    if not wanted:
        return Verdict(item, None, error="judge lexical: the rubric item has no words to look for")
    found = len(wanted & _terms(words(answer), frozenset()))
    score = 1.0 if found >= 0.8 * len(wanted) else 0.5 if found > 0.5 * len(wanted) else 0.0
    return Verdict(item, score, f"The answer has {found} of the item's {len(wanted)} words.")


def _terms(found: Sequence[str], filler: frozenset[str] = FILLER) -> set[str]:
    return set(Stemmer.Stemmer("english").stemWords([word for word in found if word not in filler]))
