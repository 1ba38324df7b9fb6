"""The page of a diagnosis."""

from collections import defaultdict
from collections.abc import Iterable

from orchestrator.analysis import validity
from orchestrator.analysis.comparison import Comparison, Side
from orchestrator.features.diagnosis import view
from orchestrator.features.diagnosis.causes import CAUSES
from orchestrator.features.diagnosis.figures import Diagnosis
from orchestrator.features.show import listing
from orchestrator.features.show.page import Page
from orchestrator.rendering.document import Block, Conclusion, Title
from orchestrator.sections import caveats, differences


def page(diagnosis: Diagnosis, subject: Side | Comparison) -> Page:
    compared: list[Block] = []
    if isinstance(subject, Side):
        sides, questions = [subject], listing.of_sides([subject], causes([diagnosis]))
    else:
        sides, questions = (
            [subject.base, subject.candidate],
            listing.of_comparison(subject, causes([diagnosis])),
        )
        compared = [
            differences.conclusion(subject).sentence,
            f"Changed: {differences.changed_settings(subject.settings)}.",
            *caveats.flags(subject.flags),
        ]
    blocks: list[Block] = [
        *caveats.validity(validity.warnings(sides)),
        Title(f"Diagnosis of {view.title(diagnosis)}"),
        Conclusion(None, view.headline(diagnosis)),
        *compared,
        *view.details(diagnosis),
        *caveats.of_runs({each.run.name: each for side in sides for each in side.runs}),
    ]
    return Page(blocks, questions)


def causes(diagnoses: Iterable[Diagnosis]) -> listing.Causes:
    """A question has more than one only if its repeats do."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for diagnosis in diagnoses:
        for each in diagnosis.findings:
            if CAUSES[each.cause] not in (known := found[diagnosis.name, each.case.outcome.question.key]):
                known.append(CAUSES[each.cause])
    return found
