"""Other harnesses' names for questions, conversations and categories, as memsweep's loaders have them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from orchestrator.benchmarks.locomo.loader import LOCOMO_CATEGORIES, SAMPLE_IDS

BY_TEXT = "text-"  # Begins the key of a question that came without an id.
_SHAPES = {"locomo": r"conv\d+_q\d+", "longmemeval": r"(gpt4_)?[0-9a-f]{8}(_abs)?"}
_SAMPLE_QUESTION = re.compile(r"(conv-\d+)[-_]q(\d+)")
_NUMBERED = re.compile(r"(?:.*_)?(\d{1,6})")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def plain(text: str) -> str:
    """Less the differences that copying a text introduces."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).casefold().split()).rstrip("?. ")


class TextKeys:
    """Keys that are the same in any file that has the same questions. Repeats are told apart by order."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def next(self, text: str, conversation: str | None) -> str:
        both = f"{conversation or ''}\n{plain(text)}".encode(errors="surrogatepass")
        key = BY_TEXT + hashlib.sha256(both).hexdigest()[:12]
        self._seen[key] += 1
        return key if self._seen[key] == 1 else f"{key}-{self._seen[key]}"


def is_repeat(key: str) -> bool:
    return key.startswith(BY_TEXT) and key.count("-") > 1


def benchmark_of(keys: Sequence[str]) -> str | None:
    """The one whose ids look like all of these."""
    fitting = (name for name, shape in _SHAPES.items() if all(re.fullmatch(shape, key) for key in keys))
    return next(fitting, None)


def benchmark_in(*texts: str | None) -> str | None:
    """The one that a title or a dataset's name mentions."""
    return next((name for name in _SHAPES if any(name in (text or "").lower() for text in texts)), None)


def locomo_conversation(name: str) -> str:
    """From the dataset's `conv-26`, or from a name that ends in the conversation's place."""
    if name in SAMPLE_IDS:
        return str(SAMPLE_IDS.index(name))
    return str(int(found[1])) if (found := _NUMBERED.fullmatch(name)) else name


def locomo_question(id: str) -> tuple[str, str | None]:
    """The key and the conversation of `conv-26_q3` or `conv-26-q3`. Any other id stays as it is."""
    if not (found := _SAMPLE_QUESTION.fullmatch(id)):
        return id, None
    conversation = locomo_conversation(found[1])
    return f"conv{conversation}_q{found[2]}" if found[1] in SAMPLE_IDS else id, conversation


def locomo_category(number: str | None) -> str | None:
    names = {str(place): name for place, name in enumerate(LOCOMO_CATEGORIES, 1)}
    return names.get(number or "", number)
