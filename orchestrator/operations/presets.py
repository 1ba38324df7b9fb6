"""The sweep files that `init` writes and `demo` runs."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

from models.errors import BadInput
from orchestrator.files.writing import create

FOLDER = Path(str(files("orchestrator.planning") / "presets"))
TEXTS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.toml"))}


def describe(name: str) -> str:
    """With the first sentence of the comment that opens its file, if it has one."""
    sentence = re.match(r"# (.*?\.)\s", TEXTS[name])
    return f"{name}: {sentence[1]}" if sentence else name


def write(name: str, file: Path) -> str:
    """Returns the command that runs the file, with --new if the preset's comments use that."""
    from worker.llm.current_models import CHAT, LARGE_CHAT

    text, more = (
        TEXTS[name].replace("<CHAT>", CHAT).replace("<LARGE_CHAT>", LARGE_CHAT),
        FOLDER / "files" / f"{name}.toml",
    )
    beside = tomllib.loads(more.read_text(encoding="utf-8")) if more.exists() else {}
    if taken := next((top for path in beside if (top := file.parent / Path(path).parts[0]).exists()), None):
        raise BadInput(f"The preset also writes {taken}, which exists. Name a file in another folder.")
    try:
        create(file, text.encode())
        for path, content in beside.items():
            (file.parent / path).parent.mkdir(parents=True, exist_ok=True)
            create(file.parent / path, content.encode())
    except OSError as error:
        raise BadInput(
            f"Cannot write {error.filename or file}: {error.strerror}. Name another file."
        ) from None
    return f"memsweep run {file} --new" if "run sweep.toml --new" in TEXTS[name] else f"memsweep run {file}"
