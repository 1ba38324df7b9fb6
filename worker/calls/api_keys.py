"""Reading an API key from this process's environment."""

import os

from models.sweep_file import Access
from worker.faults import Blocked
from worker.redaction import key_variables

METER_KEY = "MEMSWEEP_METER_KEY"  # What a memory server gives the meter as its key.


def api_key(access: Access, who: str) -> str | None:
    if access.api_key_env is None:
        return None
    key_variables.add(access.api_key_env)
    key = os.environ.get(access.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise Blocked(f"{who}: {access.api_key_env} holds no key in a worker's environment; set it there")
    return key
