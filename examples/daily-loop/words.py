"""How the server splits a text into the words that its search compares."""

import re

SHORTEST_WORD = 1
STEM_LENGTH = 99


def words(text: str) -> set[str]:
    found = re.findall(r"\w+", text.lower())
    return {word[:STEM_LENGTH] for word in found if len(word) >= SHORTEST_WORD}
