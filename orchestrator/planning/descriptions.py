"""Reading the description that an arm's `options.api` names, and freezing its content."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from models.errors import BadInput
from models.settings import BackendSettings, Prompt
from orchestrator.planning import spelling, sweep_reader
from worker.memory.backends.described.description import SHIPPED, Description
from worker.redaction import key_variables, without_keys


def frozen(arm: str, settings: BackendSettings) -> BackendSettings:
    """The other options replace keys of the description. The result takes the place of them all."""
    changes, where = dict(settings.options), f"arms.{arm}.options"
    name = str(changes.pop("api"))
    if name not in SHIPPED and not name.lower().endswith(".toml"):
        raise BadInput(f"{where}.api: give a file that ends in .toml, or one of {', '.join(SHIPPED)}.")
    path = SHIPPED.get(name) or Path(name)
    written = spelling.table(sweep_reader.read_toml(path, "description"), name, Description)
    source = f"{name}, with {where}" if changes else name
    api = _validated(_merged(written, spelling.table(changes, where, Description)), source)
    if variable := settings.access.api_key_env:
        key_variables.add(variable)
        if "key" not in api.slots:
            raise BadInput(
                f"arms.{arm}.api_key_env is set, but {name} never sends the key. "
                'Add a header such as headers = { Authorization = "Bearer {key}" }.'
            )
    if without_keys(text := api.as_stored()) != text:
        raise BadInput(f"{source}: it holds a key, and would be stored. Write {{key}}, and set api_key_env.")
    if settings.delete_scope and api.deletes_by_id:
        raise BadInput(f"arms.{arm}.delete_scope: {name} deletes by id. Change its [delete] instead.")
    stored = Prompt(name=path.stem, text=text, shipped=name in SHIPPED)
    return settings.model_copy(update={"api": stored, "options": {}})


def _validated(document: dict[str, Any], source: str) -> Description:
    try:
        return Description.model_validate(document)
    except ValidationError as invalid:
        errors = invalid.errors()
    causes = []
    for error in errors:
        step, *rest = error["loc"] or ("",)
        if rest[:1] == [0] and not isinstance(document[str(step)], list):  # One table stands for a list.
            error["loc"] = (step, *rest[1:])
        if error["type"] != "too_short" or len(errors) == 1:  # A list whose only table has a mistake.
            causes.append(sweep_reader.explain(error, Description).removeprefix(": "))
    raise BadInput(f"{source}: " + "\n  ".join(causes))


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
