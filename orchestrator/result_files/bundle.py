"""The file in which a run moves whole between databases: JSON in gzip, with a format version."""

import gzip
import io
import json
from dataclasses import replace

from pydantic import TypeAdapter

from models.bundle import Bundle, Record
from models.errors import BadInput
from models.results import NOT_STORED, Outcome, RunResults
from orchestrator.files.validation import Malformed, reading, validated
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import Contents

FORMAT = "memsweep-bundle"
VERSION = 1


def write(whole: Bundle) -> bytes:
    """Each question and conversation becomes a dict only as it is written, which saves most of the memory."""
    outcome, record = TypeAdapter(Outcome), TypeAdapter(Record)

    def plain(value: object) -> object:
        if isinstance(value, Outcome):
            return outcome.dump_python(value)
        return record.dump_python(value) if isinstance(value, Record) else str(value)

    results = TypeAdapter(RunResults).dump_python(replace(whole.results, outcomes=()))
    results["outcomes"] = whole.results.outcomes
    document = {"format": FORMAT, "version": VERSION, "results": results, "records": dict(whole.records)}
    file = io.BytesIO()
    with io.TextIOWrapper(gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6, mtime=0), "utf-8") as text:
        json.dump(document, text, default=plain)
    return file.getvalue()


def recognises(found: Found) -> bool:
    return found.document.get("format") == FORMAT


def read(found: Found) -> Contents:
    path, document = found.path, found.document
    version = document.get("version")
    if not isinstance(version, int) or version > VERSION:
        raise BadInput(
            f"{path}: the bundle's format is version {version}, and this memsweep reads up to version "
            f"{VERSION}. Upgrade memsweep on this machine."
        )
    with reading(f"{path}: the bundle is damaged", "Export the run again."):
        whole = validated(Bundle, document)
        held = {(key, q.key) for key, each in whole.records.items() for q in each.conversation.questions}
        for outcome in whole.results.outcomes:
            if (outcome.conversation, outcome.question.key) not in held:
                raise Malformed(f"no conversation holds the question {outcome.question.key}")
    run = replace(whole.results.run, id=NOT_STORED)
    return Contents("bundle", (replace(whole.results, run=run),), records=whole.records)
