"""Reading a sweep file, with overrides, into its schema."""

import difflib
import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from models.errors import BadInput, cause_of, place_of
from models.settings import LOCAL
from models.sweep_file import JudgeFile, JudgeSection, Name, SweepFile
from orchestrator.files import text as text_files
from orchestrator.planning import grids, spelling

Schema = TypeVar("Schema", bound=BaseModel)
MAX_TEXT = text_files.MB  # A sweep file or a prompt.
_PATHS = ("benchmark.path", "benchmark.questions", "benchmark.errata", "agent.mounts")
_SCRIPT = re.compile(r"""\s*(\S*\b(python[\d.]*|bash|sh|node)\s+)?(?P<script>'[^']+'|"[^"]+"|[^\s;&|<>]+)""")


def read(path: Path, overrides: Sequence[str] = ()) -> SweepFile:
    """Paths come back absolute: the file's are relative to the file, an override's to the working folder."""
    return grids.with_shared_meters(read_as(SweepFile, path, overrides))


def read_judge(path: Path | None, overrides: Sequence[str]) -> JudgeSection:
    return read_as(JudgeFile, path, overrides).judge


def name(text: str) -> str:
    """A sweep's name from the command line, checked as in the file."""
    try:
        return TypeAdapter(Name).validate_python(text)
    except ValidationError as error:
        raise BadInput(f"Cannot use the name {text!r}: {cause_of(error.errors()[0])}.") from None


def read_as(
    schema: type[Schema], path: Path | None, overrides: Sequence[str] = (), what: str = "sweep file"
) -> Schema:
    document = read_toml(path, what) if path else {}
    keys = SweepFile if schema is JudgeFile else schema  # A judge is read from a whole sweep file.
    document = spelling.table(document, str(path), keys)
    document = _with_absolute_paths("", document, path.parent if path else Path())
    for override in anchored(overrides):
        _override(document, override)
    document = spelling.table(document, "--set", keys)
    if "arms" in schema.model_fields and isinstance(document.get("arms"), dict):
        document["arms"] = grids.expanded(document["arms"], str(path))
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        causes = (explain(each, keys) for each in error.errors())
        raise BadInput(f"{path or '--set'}: " + "\n  ".join(causes)) from None


def read_toml(path: Path, what: str) -> dict[str, Any]:
    text = read_text(path, what)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise text_files.too_deep(str(path)) from None
    except ValueError as error:
        raise BadInput(" ".join([f"{path} is not valid TOML: {error}.", *_hints(text, str(error))])) from None
    text_files.check_depth(str(path), document)
    return document


def _hints(text: str, error: str) -> Iterator[str]:
    if "\\" in error or "hex" in error:
        yield "Put a Windows path or a pattern in single quotes."
    if re.search("[\u00a0\u2018\u2019\u201c\u201d]", text):
        yield "It has non-breaking spaces or curly quotes; retype them as plain ones."
    if re.search(r"=\s*(True|TRUE|False|FALSE)\b", text):
        yield "Write true and false in lower case."
    if re.search(r"=\s*\d+([.,]\d+\s*%|\s*%|,\d+\s*($|}))", text, re.MULTILINE):
        yield "Write a number as 0.9, with no percent sign or decimal comma."


def read_text(path: Path, what: str) -> str:
    """Text as editors save it: with a byte-order mark, as UTF-16 or Windows-1252, with any line ends."""
    text = text_files.decode(path, text_files.read_bytes(path, MAX_TEXT, what))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def anchored(overrides: Sequence[str]) -> list[str]:
    """The overrides in a form that means the same from any folder."""
    fixed = []
    for override in overrides:
        key, equals, value = (part.strip() for part in override.partition("="))
        if not (key and equals):
            raise BadInput(f"--set takes KEY=VALUE, such as benchmark.tiers=1M, and got {key!r}.")
        key = spelling.key(key)
        typed = _value(key, value)
        if isinstance(typed, str):
            value = _with_absolute_path(key, typed, Path()) or value
        elif isinstance(typed, list) and all(isinstance(each, str) for each in typed):
            value = json.dumps(_with_absolute_paths(key, typed, Path()), ensure_ascii=False)
        fixed.append(f"{key}={value}")
    return fixed


def _with_absolute_path(key: str, value: str, folder: Path) -> str | None:
    """The value with its path made absolute, if it holds one."""
    if ".params." in key:
        return None
    if key in _PATHS or key.endswith((".prompt", ".plants")):
        return _absolute(folder, value)
    if key == "agent.command" and (found := _SCRIPT.match(value)):
        path = _absolute(folder, found["script"].strip("'\""))
        if len(path) < 256 and Path(path).is_file():
            return value[: found.start("script")] + shlex.quote(path) + value[found.end() :]
    if key.endswith(".options.api") and value.lower().endswith(".toml"):
        return _absolute(folder, value)
    if key.endswith(".model") and value.startswith(LOCAL) and value.lower().endswith(".gguf"):
        file = value.removeprefix(LOCAL)
        # OWNER/REPOSITORY/FILE.gguf is on the hub, unless its first folder is here.
        if file.count("/") < 2 or Path(_absolute(folder, file.partition("/")[0])).exists():
            return LOCAL + _absolute(folder, file)
    return None


def script_of(command: str) -> str | None:
    """The file that a command runs: its first word, or the word after an interpreter."""
    return found["script"].strip("'\"") if (found := _SCRIPT.match(command)) else None


def _absolute(folder: Path, path: str) -> str:
    # Links stay as they are, since a data file's name tells its tier.
    return os.path.normpath(folder.absolute() / Path(path).expanduser())


def _with_absolute_paths(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {k: _with_absolute_paths(f"{key}.{k}" if key else k, v, folder) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_absolute_paths(key, each, folder) for each in value]
    return (_with_absolute_path(key, value, folder) or value) if isinstance(value, str) else value


def _value(key: str, text: str) -> Any:
    """A bare value stays as typed, for the schema to convert: as a number, the version 1.10 would be 1.1."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, str | list | dict) or ".params." in key else text


def _override(document: dict[str, Any], override: str) -> None:
    key, _, text = override.partition("=")
    *tables, last = key.split(".")
    for name in tables:
        document = document.setdefault(name, {})
        if not isinstance(document, dict):
            raise BadInput(f"--set {key}: {name} is a value, and has no keys under it.")
    document[last] = _value(key, text)


def explain(error: ErrorDetails, schema: type[BaseModel]) -> str:
    """Never quotes the value, which may be a key that was put in the wrong place."""
    key = place_of(error)
    if error["type"] == "extra_forbidden":
        *tables, unknown = map(str, error["loc"])
        known = spelling.known_keys(schema, tables)
        nearest = difflib.get_close_matches(unknown.lower(), known, n=1, cutoff=0)
        return f"unknown key {key}. The nearest known one is {'.'.join([*tables, *nearest])}."
    if error["type"] in ("dict_type", "model_type"):
        return f"{key}: it should be a table, such as [{key}] or {{ key = value }}."
    return f"{key} is missing." if error["type"] == "missing" else f"{key}: {cause_of(error)}."
