"""The command with which an output ends."""

import shlex

from orchestrator.rendering.document import Blocks, Text


def next_step(*words: str, full: bool, force: bool = False, after: Text | str = "") -> Blocks:
    """`force` passes on to a command that would otherwise refuse the same runs."""
    if force and words[0] in ("compare", "diagnose") and len(words) > 2:
        words += ("--force",)
    yield ""
    yield after, Text("Next:" if full else "--full prints the rest. Next:", "soft")
    yield "  ", Text(shlex.join(["memsweep", *words]), "code")
