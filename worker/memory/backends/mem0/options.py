"""What a mem0 arm may say, and what submitting adds to it."""

from pydantic import JsonValue, PositiveInt

from models.settings import BackendSettings, Meter, Model
from models.sweep_file import Access, Section, Url, Variable
from worker.llm import current_models
from worker.llm.default_address import default_address
from worker.memory.backends.mem0 import package, stores

_FORMER_MODEL = "gpt-5-mini"  # The default of version 0.1.0, which its sweeps have frozen.


class Options(Section):
    model: str = current_models.CHAT
    is_reasoning_model: bool | None = None
    reasoning_effort: str | None = None
    base_url: Url | None = None
    instructions: str | None = None
    skip_unreadable: bool = False
    embedding_model: str = current_models.EMBEDDING
    embedding_base_url: Url | None = None
    embedding_api_key_env: Variable | None = None
    dimensions: PositiveInt | None = None
    pgvector_env: Variable | None = None


class Frozen(Options):
    base_url: Url
    package: str
    folder_id: str | None = None


def kept_defaults(stored: BackendSettings) -> dict[str, JsonValue]:
    return {"model": _FORMER_MODEL} if stored.options.get("model") == _FORMER_MODEL else {}


def own_models(settings: BackendSettings) -> Meter:
    options, access = Frozen.model_validate(settings.options), settings.access
    url = options.embedding_base_url or options.base_url
    # A key never passes to another address.
    key = options.embedding_api_key_env or (access.api_key_env if url == options.base_url else None)
    chat, embedding = (Access(api_key_env=each, timeout=access.timeout) for each in (access.api_key_env, key))
    return Meter(
        chat=Model(name=options.model, base_url=options.base_url, access=chat),
        embeddings=Model(name=options.embedding_model, base_url=url, access=embedding),
    )


def freeze(settings: BackendSettings) -> BackendSettings:
    options = Options.model_validate(settings.options)
    installed, access = package.version(), settings.access
    values = options.model_dump(exclude_none=True) | {"package": installed}
    if options.base_url is None:
        values["base_url"] = default_address()
        access = access.model_copy(update={"api_key_env": access.api_key_env or "OPENAI_API_KEY"})
    if options.pgvector_env is None:
        values["folder_id"] = stores.folder_id()
    frozen = Frozen.model_validate(values).model_dump(exclude_none=True)
    version = settings.version or installed
    return settings.model_copy(update={"options": frozen, "access": access, "version": version})
