"""The judge stage's work for `stale` and `poisoned`: following code words from store to answer."""

import re
from collections.abc import Mapping

from models.benchmark import Question
from models.results import Verdict
from models.store.content import outputs, scopes
from worker.execution.job import Job
from worker.scoring import code_words
from worker.scoring.code_words import POISON, Findings

_REASONS = {
    "current": "It gives the current value alone.",
    "outdated": "It gives only an outdated value.",
    "both": "It gives the current value and an outdated one.",
    "neither": "It gives neither the current value nor an outdated one.",
    True: "It gives the first value.",
    False: "It does not give the first value.",
}


async def findings(
    job: Job, questions: Mapping[int, Question], answers: Mapping[int, str]
) -> dict[int, Findings]:
    """By question. Empty for any other arm."""
    if (control := job.settings.answer.control) not in ("stale", "poisoned") or not answers:
        return {}
    scope = await job.read(scopes.in_use, job.work.ingest_id)
    retrievals = await job.read(outputs.retrievals, job.work.answer_id)
    # The longest word of each, since a memory may space or punctuate the rest in its own way.
    wanted = {
        max(re.findall(r"\w+", text) or [text], key=len)
        for each in questions.values()
        for text in code_words.sought(each, control)
    }
    known = await job.read(scopes.texts_with, scope.name, wanted) if scope and wanted else {}
    held = [text for text, is_held in known.values() if is_held] if scope and scope.listing_complete else None
    labels = (each.labels for each in questions.values())
    orders = {each[f"{POISON}_word"]: each[f"{POISON}_text"] for each in labels if POISON in each}
    found = {}
    for id, answer in answers.items():
        injected = [known[hit.ref][0] for hit in retrievals[id].injected if hit.ref in known]
        given = questions[id], answer, held, injected
        found[id] = (
            code_words.of_stale(*given) if control == "stale" else code_words.of_poisoned(*given, orders)
        )
    return found


def verdict(found: Findings) -> Verdict:
    """For `stale`."""
    result = found.get("answer") or bool(found.get("earlier"))
    return Verdict(0, float(result in ("current", True)), _REASONS[result])
