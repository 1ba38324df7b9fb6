"""The backends, by the name that an arm gives them. An installed package adds one by an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from worker.faults import Blocked
from worker.memory.backend import Backend
from worker.memory.backends.mem0 import package

GROUP = "memsweep.backends"
BACKENDS = {
    "builtin": "worker.memory.backends.builtin.backend:Builtin",
    "http": "worker.memory.backends.http:Http",
    "automem": "worker.memory.backends.automem.backend:AutoMem",
    "mem0": "worker.memory.backends.mem0.backend:Mem0",
    "hindsight": "worker.memory.backends.hindsight:Hindsight",
    "graphiti": "worker.memory.backends.graphiti.backend:Graphiti",
}
PROMPT_LOADERS = {package.PREFIX: package.prompt}  # For prompts that come with a system, by their prefix.


@cache
def backend_class(name: str) -> type[Backend]:
    if name in BACKENDS:
        point = EntryPoint(name, BACKENDS[name], GROUP)
    elif name in (installed := entry_points(group=GROUP)).names:
        point = installed[name]
    else:
        names = ", ".join([*BACKENDS, *sorted(installed.names)])
        raise Blocked(f"there is no backend {name!r} here. Choose from {names}, or install its package")
    try:
        found = point.load()
    except Exception as error:  # It is anyone's code.
        raise Blocked(f"the backend {name!r} cannot be loaded: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise Blocked(f"the entry point {name!r} is not a subclass of worker.memory.backend.Backend")
    return found
