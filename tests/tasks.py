"""Makers of tasks on disk, and of their settings."""

import json
import secrets

from models.settings import Agent

HISTORY = json.dumps({"messages": [{"role": "user", "content": "Write the word banana in answer.txt."}]})
NEEDS_BANANA = 'grep -q banana answer.txt || { echo "No banana in $(cat answer.txt)"; exit 1; }'


def agent(**changed):
    usual = {"repairs": 3, "sandbox": "bubblewrap", "timeout": 60, "memory_mb": 256, "concurrency": 2}
    return Agent(**usual | {"hidden": "/nowhere"} | changed)


def benchmark(folder, **tasks):
    """A `[benchmark]` section of one group. A task is given as its files, beyond a usual few."""
    group = folder / secrets.token_hex(4) / "group"
    usual = {"instruction.md": "Write the word in answer.txt.", "tests/test.sh": NEEDS_BANANA}
    files = {f"{name}/{path}": text for name, own in tasks.items() for path, text in (usual | own).items()}
    for path, text in ({"history.jsonl": HISTORY} | files).items():
        if text is not None:
            (group / path).parent.mkdir(parents=True, exist_ok=True)
            (group / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return {"name": "tasks", "path": group.parent}
