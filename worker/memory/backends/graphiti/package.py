"""The installed graphiti-core package: its version, and importing it with telemetry off."""

import logging
import os
from importlib import import_module, metadata

from models.errors import BadInput

WHO = "backend graphiti"


def version() -> str:
    try:
        metadata.version("falkordb")
        return f"graphiti-core {metadata.version('graphiti-core')}"
    except metadata.PackageNotFoundError:
        raise BadInput(
            "Graphiti is not installed. In memsweep's folder, run: pip install '.[graphiti]'"
        ) from None


def load() -> None:
    """Must come before any import of the package. Takes seconds."""
    os.environ["GRAPHITI_TELEMETRY_ENABLED"] = "false"
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"  # Or it loads a .env file into the worker's environment.
    # It logs a failed query with its parameters, which hold the conversation.
    logging.getLogger("graphiti_core").setLevel(logging.CRITICAL + 1)
    import_module("worker.memory.backends.graphiti.scopes")
