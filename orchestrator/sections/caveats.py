"""What a reader must know before any score."""

from collections.abc import Iterator, Mapping, Sequence

from models.results import RunResults
from models.settings import MODEL_FREE, RunSettings, essentials
from orchestrator.analysis import replies
from orchestrator.analysis.ingest import ingest_figures
from orchestrator.rendering.document import Text, Tone
from orchestrator.rendering.text import counted
from worker.scoring.catalog import PROTOCOLS

_MODEL_FREE_NOTES = {"answerer": "it quotes memories", "judge": "it matches words, not meaning"}


def validity(warnings: Sequence[str]) -> list[Text]:
    return [Text(f"Validity: {warning}", "bad") for warning in warnings]


def flags(sentences: Sequence[str]) -> list[Text]:
    return [Text(f"! {sentence}", "warning") for sentence in sentences]


def model_free(settings: RunSettings) -> dict[str, str]:
    """By role, the names of those that use no model."""
    return {role: name for role, name in MODEL_FREE.items() if settings.models[role].name == name}


def of_runs(runs: Mapping[str, RunResults], *, full: bool = True) -> list[Text]:
    """How the runs were scored, and what their models and backends did that a reader should know."""
    return [note for note in _notes(runs) if full or note.tone != "soft"]


def _notes(runs: Mapping[str, RunResults]) -> Iterator[Text]:
    yield from _method(runs)
    for found in {found.hash: found for each in runs.values() for found in each.fingerprints}.values():
        kind = "deterministic" if found.deterministic else "not known to be deterministic"
        yield Text(f"Judge fingerprint: {found.hash} ({kind}).", "soft")
        if errors := found.facts.get("errors"):
            advice = "Measure it with `memsweep judge check --labels` before you rely on these scores."
            yield Text(
                f"This judge gets {errors} shipped cases wrong at its best threshold. {advice}", "warning"
            )
    yield from (Text(note, "warning") for note in replies.notes(list(runs.values())))
    for name, each in runs.items():
        if len(each.fingerprints) > 1:
            advice = "Score it again with `memsweep judge rescore`."
            yield Text(f"{name} mixes verdicts of different judges. {advice}", "bad")
        if pending := each.count_unfinished():
            done = "searched" if each.run.settings.retrieval_only else "scored"
            left = f"{counted(pending, 'question')} not yet {done}"
            yield Text(f"{name} is unfinished: {left}. Rates cover {done} ones only.", "warning")
        for note, count in ingest_figures(each).notes.items():
            where = counted(count, "conversation") + (f" of {name}" if len(runs) > 1 else "")
            yield Text(f"Backend ({where}): {note}", "warning")


def _method(runs: Mapping[str, RunResults]) -> Iterator[Text]:
    """Names the protocol and the model-free roles, and which runs have them unless all do."""
    notes: dict[tuple[str, Tone], list[str]] = {}
    for name, each in runs.items():
        if each.run.settings.retrieval_only:
            continue
        protocol = essentials(each.run.settings)["protocol"]
        meaning = f" ({PROTOCOLS[protocol].description})" if protocol in PROTOCOLS else ""
        notes.setdefault((f"Protocol: {protocol}{meaning}", "soft"), []).append(name)
        for role, model in model_free(each.run.settings).items():
            note = f"The {model} {role} uses no model; {_MODEL_FREE_NOTES[role]}"
            notes.setdefault((note, "warning"), []).append(name)
    for (note, tone), names in notes.items():
        where = "" if len(names) == len(runs) else f" (in {', '.join(names)})"
        yield Text(f"{note}{where}.", tone)
