"""The backends, by the name that an arm gives them."""

from worker.memory.backend import Backend
from worker.memory.builtin import Builtin
from worker.memory.http import Http

BACKENDS: dict[str, type[Backend]] = {"builtin": Builtin, "http": Http}
