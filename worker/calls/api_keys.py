"""Reading an API key from this process's environment."""

import hmac
import os

from models.sweep_file import Access
from worker.faults import Blocked
from worker.redaction import key_variables

METER_KEY = "MEMSWEEP_METER_KEY"  # What a memory server gives the meter as its key.


def private_key(token: str, name: str) -> str:
    """For a worker's own meter. `name` says who pays, and a caller cannot make the key of another."""
    return f"{name}.{hmac.digest(token.encode(), name.encode(errors='replace'), 'sha256').hex()[:32]}"


def api_key(access: Access, who: str) -> str | None:
    if access.api_key_env is None:
        return None
    key_variables.add(access.api_key_env)
    key = os.environ.get(access.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise Blocked(f"{who}: {access.api_key_env} holds no key in a worker's environment; set it there")
    return key
