"""Freezing the model of one role: its address, key, price and prompt."""

from collections.abc import Mapping
from typing import TypeVar

import prompts
from models.errors import BadInput
from models.settings import DEFAULT_CONTEXT, LOCAL, MODEL_FREE, Embedder, Model, Prompt
from models.sweep_file import Access, EmbedderSection, MeterSection, ModelSection, Price, RoleSection
from orchestrator.planning.sweep_reader import read_text
from worker.llm.cost import FREE, with_list_price
from worker.llm.default_address import default_address
from worker.llm.local import embedder as onnx
from worker.llm.local import weights
from worker.memory.catalog import PROMPT_LOADERS

_LOCAL_TIMEOUT = 1800
_RESERVED_PARAMS = {"model", "messages", "response_format", "stream", "n"}
_DEFAULT_EMBEDDER = "local:Xenova/all-MiniLM-L6-v2"
_OPENAI_WINDOWS = dict.fromkeys(
    ("text-embedding-3-small", "text-embedding-3-large", "text-embedding-ada-002"), 8191
)
_LOCAL_WINDOW, _HOSTED_WINDOW, _MIN_TEXT_TOKENS = 256, 512, 32
Role = TypeVar("Role", bound=ModelSection)


def overlay(base: Role, override: Role) -> Role:
    """The sweep's section, with the keys that an arm sets."""
    changes = {key: getattr(override, key) for key in override.model_fields_set}
    # A price belongs to its model and a key to its address, so neither passes to another.
    if override.model not in (None, base.model):
        changes.setdefault("price", None)
    if override.base_url not in (None, base.base_url):
        changes.setdefault("api_key_env", None)
    return base.model_copy(update=changes)


def chat_model(
    role: str, section: RoleSection, kept: Mapping[str, Prompt], template: str | None = None
) -> Model:
    """`kept` has, by role, the prompts to use in place of the standard ones.

    `template` names the standard one, if the role does not.
    """
    name, template = section.model, template or role
    if name is None:
        keyless = f', or "{MODEL_FREE[role]}", which uses no model and no key' if role in MODEL_FREE else ""
        raise BadInput(f"{role}.model is missing. Name a model under [{role}]{keyless}.")
    if name == MODEL_FREE.get(role):
        return Model(name=name)
    if Model(name=name).is_model_free:
        raise BadInput(f"{role}.model: {name!r} is for another role. Name a model.")
    _refuse_params(role, section, _RESERVED_PARAMS)
    prompt = (
        _own_prompt(role, template, section) or kept.get(role) or shipped_prompt(prompts.CURRENT[template])
    )
    model = Model(name=name, params=section.params, context_length=section.context_length, prompt=prompt)
    if not model.is_local:
        return with_list_price(model.model_copy(update=hosted(section)))
    if section.base_url:
        raise BadInput(f"{role}.base_url is set, but memsweep serves {name} itself. Leave one out.")
    weights.source(name)
    timeout = section.timeout if "timeout" in section.model_fields_set else _LOCAL_TIMEOUT
    access = Access(concurrency=section.concurrency or 1, timeout=timeout)
    window = section.context_length or DEFAULT_CONTEXT
    return model.model_copy(update={"context_length": window, "price": FREE, "access": access})


def embedder(section: EmbedderSection) -> Embedder:
    name = section.model or _DEFAULT_EMBEDDER
    is_local = name.startswith(LOCAL)
    for key in ("base_url", "params") if is_local else ("pooling",):
        if getattr(section, key) != getattr(EmbedderSection(), key):
            raise BadInput(f"embedder.{key} does not apply to {name}. Leave it out, or name another model.")
    _refuse_params("embedder", section, {"model", "input"})
    usual = _LOCAL_WINDOW if is_local else _OPENAI_WINDOWS.get(name.rpartition("/")[2], _HOSTED_WINDOW)
    window = section.context_length or usual
    least = _MIN_TEXT_TOKENS + max(len(section.query_prefix.encode()), len(section.text_prefix.encode()))
    if window < least:
        raise BadInput(f"embedder.context_length leaves too little room for text. Make it {least} or more.")
    model = Embedder(
        name=name,
        params=section.params,
        context_length=window,
        query_prefix=section.query_prefix or None,
        text_prefix=section.text_prefix or None,
        pooling="cls" if section.pooling == "cls" else None,
    )
    if not is_local:
        return with_list_price(model.model_copy(update=hosted(section)))
    onnx.source(name)
    return model.model_copy(update={"price": FREE, "access": Access(concurrency=section.concurrency)})


def access_of(section: Access) -> Access:
    return Access(**section.model_dump(include=set(Access.model_fields)))


def shipped_prompt(name: str) -> Prompt:
    return Prompt(name=name, text=prompts.shipped(name), shipped=True)


def hosted(section: ModelSection | MeterSection) -> dict[str, object]:
    """The settings by which a hosted model is reached and priced."""
    access = access_of(section)
    if section.base_url is None and access.api_key_env is None:
        access = access.model_copy(update={"api_key_env": "OPENAI_API_KEY"})
    price = Price(**section.price.model_dump()) if section.price else None
    return {"base_url": section.base_url or default_address(), "access": access, "price": price}


def _refuse_params(role: str, section: ModelSection, reserved: set[str]) -> None:
    if taken := reserved & section.params.keys():
        raise BadInput(f"{role}.params.{min(taken)} is set by memsweep. Leave it out.")


def _own_prompt(role: str, template: str, section: RoleSection) -> Prompt | None:
    if (path := section.prompt) is None:
        return None
    for prefix, load in PROMPT_LOADERS.items():
        if path.name.startswith(prefix):
            return load(role, path.name)
    try:
        return Prompt(name=path.name, text=prompts.adopt(template, read_text(path, "prompt")))
    except ValueError as error:
        raise BadInput(f"Cannot use the {role}'s prompt {path}: {error}.") from None
