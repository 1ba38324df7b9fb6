"""What an arm may say about a library's models, and what submitting adds to it."""

from pydantic import JsonValue, PositiveInt

from models.settings import BackendSettings, Meter, Model
from models.sweep_file import Access, Section, Url, Variable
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


def own_models(settings: BackendSettings) -> Meter:
    given = {
        name: value for name, value in settings.options.items() if name in FrozenModelOptions.model_fields
    }
    options, access = FrozenModelOptions.model_validate(given), settings.access
    url = options.embedding_base_url or options.base_url
    # A key never passes to another address.
    key = options.embedding_api_key_env or (access.api_key_env if url == options.base_url else None)
    chat, embedding = (Access(api_key_env=each, timeout=access.timeout) for each in (access.api_key_env, key))
    return Meter(
        chat=Model(name=options.model, base_url=options.base_url, access=chat),
        embeddings=Model(name=options.embedding_model, base_url=url, access=embedding),
    )


def frozen(settings: BackendSettings, options: ModelOptions, **added: JsonValue) -> BackendSettings:
    """With every default written out, and with `added`, which must name the `package`."""
    values, access = options.model_dump(exclude_none=True) | added, settings.access
    if options.base_url is None:
        values["base_url"] = default_address()
        access = access.model_copy(update={"api_key_env": access.api_key_env or "OPENAI_API_KEY"})
    version = settings.version or values["package"]
    return settings.model_copy(update={"options": values, "access": access, "version": version})
