"""The command with which an output ends."""

import shlex

from orchestrator.rendering.document import Blocks, Text


def next_step(*words: str, full: bool, after: Text | str = "") -> Blocks:
    yield ""
    yield after, Text("Next:" if full else "--full prints the rest. Next:", "soft")
    yield "  ", Text(shlex.join(["memsweep", *words]), "code")
