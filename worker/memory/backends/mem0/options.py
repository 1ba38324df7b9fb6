"""What a mem0 arm may say, and what submitting adds to it."""

from pydantic import JsonValue

from models.settings import BackendSettings
from models.sweep_file import Variable
from worker.memory.backends.mem0 import package, stores
from worker.memory.library_models.options import FrozenModelOptions, ModelOptions, frozen

_FORMER_MODEL = "gpt-5-mini"  # The default of version 0.1.0, which its sweeps have frozen.


class Options(ModelOptions):
    is_reasoning_model: bool | None = None
    pgvector_env: Variable | None = None


class Frozen(FrozenModelOptions, Options):
    folder_id: str | None = None


def kept_defaults(stored: BackendSettings) -> dict[str, JsonValue]:
    return {"model": _FORMER_MODEL} if stored.options.get("model") == _FORMER_MODEL else {}


def freeze(settings: BackendSettings) -> BackendSettings:
    options = Options.model_validate(settings.options)
    installed = package.version()
    folder = {} if options.pgvector_env else {"folder_id": stores.folder_id()}
    return frozen(settings, options, package=installed, **folder)
