"""How many questions were kept, and why the others were dropped."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from models.benchmark import MODEL_WRITTEN
from orchestrator.features.questions.drafts import REASONS, Draft
from orchestrator.features.questions.excerpts import REQUESTS
from orchestrator.features.questions.run import Questions
from orchestrator.planning.request import Request
from orchestrator.rendering.document import Blocks, Heading, Pairs, Table, Text
from orchestrator.rendering.text import counted, dollars
from orchestrator.sections import caveats

_MOST_CAUSES = 3


def as_json(found: Questions) -> dict[str, Any]:
    dropped = Counter(draft.dropped for draft in found.drafts)
    return {
        "file": str(found.path) if found.has_table else None,
        "paused": found.paused,
        "source": MODEL_WRITTEN,
        "model": found.model,
        "sweeps": list(found.sweeps),
        "drafts": len(found.drafts),
        "kept": len(found.kept),
        "dropped": {reason: dropped[reason] for reason in REASONS},
        "failed": sum(bool(draft.error) for draft in found.drafts),
        "cost_usd": found.cost_usd,
        "questions": list(map(_draft_as_json, found.drafts)),
    }


def _draft_as_json(draft: Draft) -> dict[str, Any]:
    return {
        "id": draft.question.key,
        "conversation": draft.conversation,
        "category": draft.question.category,
        "question": draft.question.text or None,
        "answer": draft.question.reference,
        "evidence": draft.cited,
        "dropped": draft.dropped,
        "error": draft.error,
    }


def document(found: Questions, running: Request) -> Blocks:
    """`running` is the request that runs the table."""
    if found.paused:
        yield Text(f"Paused, so no table was written: {found.paused}.", "warning")
        yield "Fix the cause, and repeat this command. No reply is paid for twice."
        return
    drafts, kept = found.drafts, Counter(each.question.category for each in found.kept)
    outcome = f"Kept {kept.total():,} of {counted(len(drafts), 'question')}"
    if found.has_table:
        yield Text(f"{outcome}, in {found.path}.", "strong")
        yield f"They are {MODEL_WRITTEN}, by {found.model}."
    else:
        earlier = f" {found.path} is from an earlier run." if found.path.exists() else ""
        yield Text(f"{outcome}, so no table was written.{earlier}", "bad")
    yield f"Cost so far: {'unknown' if found.cost_usd is None else dollars(found.cost_usd)}."
    yield from caveats.flags(list(_doubts(found)))
    asked = Counter(each.question.category for each in drafts)
    yield Table(["category", "asked for", "kept"], [[k, f"{asked[k]:,}", f"{kept[k]:,}"] for k in REQUESTS])
    if dropped := Counter(each.dropped for each in drafts if each.dropped):
        yield Heading(f"Dropped: {dropped.total():,}", "--json lists each one")
        yield Pairs([(f"{count:,}", REASONS[reason]) for reason, count in dropped.most_common()])
    if errors := Counter(each.error for each in drafts if each.error):
        yield Heading(f"Failed: {errors.total():,}", "the same command tries these again")
        yield Pairs([(f"{count:,}", cause) for cause, count in errors.most_common(_MOST_CAUSES)])
    if found.has_table:
        yield Heading("Next")
        yield "Read the table, and fix or delete any row that is wrong. Then:"
        yield Text(f"  {running.command()}", "code")
    elif dropped:
        yield "Try a higher --count, or a stronger model."


def _doubts(found: Questions) -> Iterator[str]:
    if found.model_free:
        yield f"The checks only matched words ({', '.join(found.model_free)}), and may drop good questions."
    if uncited := sum(bool(each.evidence and not each.cited) for each in found.kept):
        yield (
            f"The evidence of {counted(uncited, 'question')} is only in `notes`, since some messages have no "
            "id or share one. Recall and the control `oracle` need each message to have its own id."
        )
