"""What a Graphiti arm may say, and what submitting adds to it."""

from typing import Literal

from models.settings import BackendSettings
from models.sweep_file import Variable
from worker.memory.backends.graphiti import package
from worker.memory.library_models.options import FrozenModelOptions, ModelOptions, frozen


class Options(ModelOptions):
    structured_output_mode: Literal["json_schema", "json_object"] = "json_schema"
    falkordb_env: Variable = "FALKORDB_URL"


class Frozen(FrozenModelOptions, Options):
    pass


def freeze(settings: BackendSettings) -> BackendSettings:
    return frozen(settings, Options.model_validate(settings.options), package=package.version())
