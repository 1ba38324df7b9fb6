"""Inspect AI's logs, as JSON or as the zip `.eval`. Each epoch is a repeat."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from models.errors import BadInput
from models.results import PASS_MARK, Score
from models.settings import partly_known
from orchestrator.files import archives
from orchestrator.files import text as text_files
from orchestrator.files.rows import check_count
from orchestrator.files.validation import TextOrNumber, reading, validated
from orchestrator.rendering.text import listed
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Entry, as_run
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import Contents, by_number

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile

_HEADERS = ("header.json", "_journal/start.json")  # A log that was cut short has only the second.
_SAMPLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)
_WORDS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}
_SCORER_FAILED = ("grader_failed", "scoring_failed")
_NO_GRADE = "Grade not found in model output"  # Older versions score this as incorrect.


class _Part(BaseModel):
    text: str = ""  # Reasoning, images and tool calls have none.


class _Message(BaseModel):
    role: str = "user"
    content: str | list[_Part | str] | None = None

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [self.content or ""]
        return "\n".join(filter(None, (each if isinstance(each, str) else each.text for each in parts)))


class _Choice(BaseModel):
    message: _Message


class _Output(BaseModel):
    choices: list[_Choice] = []
    completion: str | None = None
    error: str | None = None


class _Score(BaseModel):
    value: Any = None
    explanation: str | None = None
    reason: str | None = None


class _Error(BaseModel):
    message: str = ""


class _Sample(BaseModel):
    id: TextOrNumber
    epoch: Annotated[int, Field(ge=1, le=999_999)] = 1
    input: TextOrNumber | list[_Message] = ""
    target: TextOrNumber | list[TextOrNumber] | None = None
    output: _Output = _Output()
    scores: dict[str, _Score] | None = None
    score: _Score | None = None  # In the first version of the format.
    metadata: dict[str, Any] | list[Any] | None = None  # R writes an empty object as a list.
    error: _Error | None = None
    invalidation: Any = None


class _Dataset(BaseModel):
    name: str | None = None


class _Config(BaseModel):
    epochs_reducer: list[str] | None = None


class _Eval(BaseModel):
    task: str
    model: str | None = None
    dataset: _Dataset = _Dataset()
    config: _Config = _Config()


class _Headline(BaseModel):
    scorer: str | None = None
    score: str | None = None


class _Results(BaseModel):
    total_samples: int | None = None
    headline: _Headline | None = None


class _Log(BaseModel):
    status: str = "started"
    eval: _Eval
    results: _Results | None = None
    samples: list[_Sample] | None = None


def unpack(path: Path, members: Mapping[str, archives.Member]) -> dict[str, Any] | None:
    """An `.eval` file as the JSON log that it stands for, less its transcripts. None for any other zip."""
    if (header := next((name for name in _HEADERS if name in members), None)) is None:
        return None
    names = [name for name in members if _SAMPLE.fullmatch(name)]
    check_count(path, len(names))
    archive: Any = ZipFile(path)  # Unlike the members' own, it reads Zstandard, which Inspect writes.

    def load(name: str, shape: type[Any]) -> Any:
        value = replace(members[name], archive=archive, info=archive.getinfo(name)).read_json()
        with reading(members[name].path):
            return validated(shape, value)

    samples, size = [], 0
    with archive:
        for name in names:
            samples.append(load(name, _Sample))
            size += len(repr(samples[-1]))
            text_files.check_size(path, size, text_files.MAX_HELD)
        return {**load(header, dict), "samples": samples}


def recognises(found: Found) -> bool:
    return isinstance(spec := found.document.get("eval"), dict) and "task" in spec


def read(found: Found) -> Contents:
    log = found.document_as(_Log)
    if not log.samples:
        raise BadInput(
            f"{found.path}: this Inspect log has no samples. Run the task with its samples logged."
        )
    samples = sorted(log.samples, key=lambda each: (each.epoch, by_number(each.id)))
    scorer, others = _scorer(log, samples)
    benchmark = ids.benchmark_in(log.eval.task, log.eval.dataset.name)
    settings = partly_known(benchmark, log.eval.model, scorer)
    epochs: dict[int, list[Entry]] = defaultdict(list)
    for each in samples:
        epochs[each.epoch].append(_entry(each, scorer))
    runs, warnings = [], list(_warnings(log, len(samples), scorer, others))
    for epoch, entries in epochs.items():
        results, own = as_run(found.path, log.eval.task.rpartition("/")[2], settings, entries)
        runs.append(replace(results, run=replace(results.run, repeat=epoch)))
        warnings += (f"epoch {epoch}: {each}" if len(epochs) > 1 else each for each in own)
    return Contents("inspect", tuple(runs), tuple(warnings), needs_matching=True)


def _scorer(log: _Log, samples: Sequence[_Sample]) -> tuple[str | None, list[str]]:
    """The headline's, or else the first, of those whose values are all from 0 to 1. Then the others."""
    values: dict[str, list[float | None]] = defaultdict(list)
    for sample in samples:
        for name, score in _scores(sample).items():
            values[name] += [] if _has_failed(score) else [_number(score.value)]
    usable = [name for name, each in values.items() if all(v is not None and 0 <= v <= 1 for v in each)]
    headline = (log.results and log.results.headline) or _Headline()
    preferred = (f"{headline.scorer}.{headline.score}", headline.scorer)
    chosen = next((name for name in (*preferred, *usable) if name in usable), None)
    return chosen, [name for name in values if name != chosen]


def _scores(sample: _Sample) -> dict[str, _Score]:
    """A scorer that gives several values has a score for each, named SCORER.KEY."""
    found: dict[str, _Score] = {}
    for name, score in (sample.scores or ({"score": sample.score} if sample.score else {})).items():
        if isinstance(score.value, dict):
            found |= {f"{name}.{k}": score.model_copy(update={"value": v}) for k, v in score.value.items()}
        else:
            found[name] = score
    return found


def _has_failed(score: _Score) -> bool:
    is_unscored = score.value is None or str(score.value).lower() == "nan"
    return is_unscored or score.reason in _SCORER_FAILED or (score.explanation or "").startswith(_NO_GRADE)


def _number(value: object) -> float | None:
    text = str(value).lower()
    try:
        number = _WORDS[text] if text in _WORDS else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _entry(sample: _Sample, scorer: str | None) -> Entry:
    scores, output, target = _scores(sample), sample.output, sample.target
    numbers = {name: _number(each.value) for name, each in scores.items() if not _has_failed(each)}
    score, value = scores.get(scorer or ""), numbers.pop(scorer or "", None)
    result: Score | str | None = None
    if sample.error or output.error:
        result = (sample.error and sample.error.message) or output.error or "the sample failed"
    elif sample.invalidation:
        result = "the sample was marked as invalid"
    elif value is not None:
        result = Score(value, value >= PASS_MARK)
    elif score:
        result = (score.explanation or score.reason or "the scorer gave no value")[:200]
    metadata = sample.metadata if isinstance(sample.metadata, dict) else {}
    category = metadata.get("category", metadata.get("question_type"))
    reply = output.completion or (output.choices[0].message.text if output.choices else None)
    return Entry(
        _question(sample.input),
        None if sample.error or output.error or sample.invalidation else reply,
        " or ".join(target) if isinstance(target, list) else target,
        result,
        id=sample.id,
        category=None if category is None else str(category),
        reason=score.explanation if score else None,
        labels={name: repr(number) for name, number in numbers.items() if number is not None},
        doubt="partial credit, which counts as a pass" if PASS_MARK <= (value or 0) < 1 else None,
    )


def _question(input: str | list[_Message]) -> str:
    if isinstance(input, str):
        return input
    return next((each.text for each in reversed(input) if each.role == "user"), "")


def _warnings(log: _Log, samples: int, scorer: str | None, others: Sequence[str]) -> Iterator[str]:
    if log.status != "success":
        yield f"the log's status is {log.status!r}, so samples may be missing"
    if log.results and log.results.total_samples not in (None, samples):
        yield f"the log says that it has {log.results.total_samples:,} samples, and holds {samples:,}"
    if others:
        chosen = f"scored by {scorer}" if scorer else "no scorer's values are all from 0 to 1"
        yield f"{chosen}. The numbers of these are kept as labels, for `compare --metric`: {listed(others)}"
    if reducers := [name for name in log.eval.config.epochs_reducer or () if name != "mean"]:
        yield f"Inspect reduced the epochs by {listed(reducers)}, and memsweep takes their mean"
