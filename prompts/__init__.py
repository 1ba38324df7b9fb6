"""Prompt templates, and their loader.

A template is the system message, a line `--- user ---`, and the user message, with `{{ name }}` where
text goes in. For `choice`, examples may come before that message: each is a user message, a line
`--- assistant ---` and the reply. A shipped template is never edited: a change is a new file with the next
version.
"""

import re
from collections.abc import Mapping
from importlib.resources import files

CURRENT = {role: f"{role}.v1" for role in ("extractor", "answerer", "agent", "judge", "choice", "order")}
_REQUIRED = {
    "extractor": {"conversation"},
    "answerer": {"memories", "question"},
    "agent": {"memories", "question", "files", "feedback"},
    "judge": {"answer", "item"},
    "choice": {"answer", "item"},
    "order": {"answer", "item"},
}
_DIVIDER = re.compile(r"^--- user ---\n", re.MULTILINE)
_TURN = re.compile(r"^--- (user|assistant) ---\n", re.MULTILINE)
_SLOT = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def shipped(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8")


def moved(text: str, old: str, new: str) -> str:
    """A user's template that has the user message of the shipped prompt `old` gets that of `new`."""
    before, after = (_DIVIDER.split(shipped(name))[1] for name in (old, new))
    return text.removesuffix(before) + after if text.endswith(before) else text


def adopt(role: str, text: str) -> str:
    """A user's prompt as a whole template. With no slots, it replaces the instructions alone."""
    standard = shipped(CURRENT[role])
    slots, known = set(_SLOT.findall(text)), set(_SLOT.findall(standard))
    if role in ("judge", "choice"):
        known.add("type")
    if not text.strip():
        raise ValueError("it is empty")
    if not slots and not _DIVIDER.search(text):
        return f"{text.strip()}\n--- user ---\n{_DIVIDER.split(standard, maxsplit=1)[1]}"
    if unknown := slots - known:
        raise ValueError(
            f"it has the slot {{{{ {min(unknown)} }}}}, and the {role}'s are {', '.join(sorted(known))}"
        )
    if missing := _REQUIRED[role] - slots:
        raise ValueError(f"it lacks the slot {{{{ {min(missing)} }}}}")
    if role == "choice" and not re.search(r"\byes\b", text, re.IGNORECASE):
        raise ValueError("it does not ask for the reply Yes, Partly or No")
    return text


def render(template: str, fields: Mapping[str, str], *, examples: bool = False) -> list[dict[str, str]]:
    """Chat messages. Slots are filled in one pass, so inserted text is never read as a template."""
    first, *rest = _DIVIDER.split(template, maxsplit=1)
    turns = [("system", first), ("user", rest[0])] if rest else [("user", first)]
    if examples and rest:
        parts = ["user", *_TURN.split(rest[0])]
        turns[1:] = zip(parts[::2], parts[1::2], strict=True)
    return [
        {"role": role, "content": _SLOT.sub(lambda slot: fields[slot[1]], text.strip())}
        for role, text in turns
    ]
