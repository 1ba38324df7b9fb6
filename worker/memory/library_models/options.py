"""What an arm may say about a library's models, and what submitting adds to it."""

from pydantic import JsonValue, PositiveInt

from models.settings import BackendSettings
from models.sweep_file import Section, Url, Variable
from worker.llm import current_models
from worker.llm.default_address import default_address


class ModelOptions(Section):
    model: str = current_models.CHAT
    reasoning_effort: str | None = None
    base_url: Url | None = None
    instructions: str | None = None
    skip_unreadable: bool = False
    embedding_model: str = current_models.EMBEDDING
    embedding_base_url: Url | None = None
    embedding_api_key_env: Variable | None = None
    dimensions: PositiveInt | None = None


class FrozenModelOptions(ModelOptions):
    base_url: Url
    package: str  # The library and its version.


def frozen(settings: BackendSettings, options: ModelOptions, **added: JsonValue) -> BackendSettings:
    """With every default written out, and with `added`, which must name the `package`."""
    values, access = options.model_dump(exclude_none=True) | added, settings.access
    if options.base_url is None:
        values["base_url"] = default_address()
        access = access.model_copy(update={"api_key_env": access.api_key_env or "OPENAI_API_KEY"})
    version = settings.version or values["package"]
    return settings.model_copy(update={"options": values, "access": access, "version": version})
