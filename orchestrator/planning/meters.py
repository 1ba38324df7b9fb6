"""An arm's `meter`: checking it, and freezing where its calls go."""

from urllib.parse import urlsplit

from models.errors import BadInput
from models.settings import Meter, Model
from models.sweep_file import Access, ArmSection, MeterSection, Price, SweepFile
from orchestrator.planning import roles
from orchestrator.planning.grids import LOCAL_HOSTS

_OF_SERVERS = ("port", "base_url", "api_key_env")


def frozen(name: str, arm: ArmSection, own: Meter | None, *, outside: bool) -> Meter | None:
    """`own` is what a backend inside the worker would call by itself."""
    section, where = arm.meter or MeterSection(), f"arms.{name}.meter"
    if own:
        if given := [key for key in _OF_SERVERS if getattr(section, key)]:
            raise BadInput(
                f"{where}.{given[0]}: {arm.backend} runs inside the worker, and is metered with no set-up. "
                "Leave it out."
            )
        limits = section.model_dump(include=set(Access.model_fields), exclude_unset=True)
        chat, embeddings = (
            model.model_copy(update={"access": model.access.model_copy(update=limits)})
            for model in (own.chat, own.embeddings)
        )
        return _priced(section, chat, embeddings)
    if arm.meter is None:
        return None
    if not outside:
        raise BadInput(f"{where}: {arm.backend} makes no model calls of its own. Leave it out.")
    return _at_port(name, section)


def by_port(file: SweepFile) -> dict[int, Meter]:
    sections = {name: arm.meter for name, arm in file.arms.items() if arm.meter and arm.meter.port}
    return {section.port or 0: _at_port(name, section) for name, section in sections.items()}


def of_agent(section: MeterSection) -> Meter:
    if section.port:
        raise BadInput("agent.meter.port: the agent finds its meter in OPENAI_BASE_URL. Leave it out.")
    model = Model(name="").model_copy(update=roles.hosted(section))
    return _priced(section, model, model)


def _at_port(name: str, section: MeterSection) -> Meter:
    if section.port is None:
        raise BadInput(f"arms.{name}.meter.port is missing. The memory server sends its model calls there.")
    model = Model(name="").model_copy(update=roles.hosted(section))
    address = urlsplit(model.base_url or "")
    if address.hostname in LOCAL_HOSTS and address.port == section.port:
        origin = "base_url" if section.base_url else "base_url is not set, and OPENAI_BASE_URL"
        raise BadInput(f"arms.{name}.meter.{origin} is the meter itself. Give the model provider's address.")
    return _priced(section, model, model)


def _priced(section: MeterSection, chat: Model, embeddings: Model) -> Meter:
    price = Price(**section.embedding_price.model_dump()) if section.embedding_price else section.price
    return Meter(
        chat=chat.model_copy(update={"price": section.price}),
        embeddings=embeddings.model_copy(update={"price": price}),
        port=section.port,
        idle_seconds=section.idle_seconds,
    )
