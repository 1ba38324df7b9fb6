"""How many questions were kept, and why the others were dropped."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from models.benchmark import MODEL_WRITTEN
from orchestrator.features.questions.drafts import REASONS, Draft
from orchestrator.features.questions.excerpts import REQUESTS
from orchestrator.features.questions.run import Questions
from orchestrator.rendering.document import Blocks, Heading, Pairs, Table, Text
from orchestrator.rendering.text import counted, dollars

_MOST_CAUSES = 3


def as_json(found: Questions) -> dict[str, Any]:
    dropped = Counter(draft.dropped for draft in found.drafts)
    return {
        "file": found.path and str(found.path),
        "source": MODEL_WRITTEN,
        "model": found.model,
        "sweeps": list(found.sweeps),
        "drafts": len(found.drafts),
        "kept": sum(draft.is_kept for draft in found.drafts),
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
        "evidence": [each.source_id for each in draft.evidence],
        "dropped": draft.dropped,
        "error": draft.error,
    }


def document(found: Questions, file: Path, *, is_named: bool) -> Blocks:
    """`is_named` says whether the sweep file names the table already."""
    if found.is_paused:
        yield Text("The questions are unfinished, so no table was written.", "warning")
        yield "Fix the cause, and repeat this command. No reply is paid for twice."
        return
    drafts, kept = found.drafts, Counter(each.question.category for each in found.drafts if each.is_kept)
    if found.path:
        yield Text(f"Kept {kept.total():,} of {counted(len(drafts), 'question')}, in {found.path}.", "strong")
    else:
        yield Text(f"None of {counted(len(drafts), 'question')} was kept, so no table was written.", "bad")
    cost = "an unknown amount" if found.cost_usd is None else dollars(found.cost_usd)
    yield f"They are model-written, by {found.model}. Writing and checking cost {cost}."
    asked = Counter(each.question.category for each in drafts)
    yield Table(["category", "asked for", "kept"], [[k, f"{asked[k]:,}", f"{kept[k]:,}"] for k in REQUESTS])
    if dropped := Counter(each.dropped for each in drafts if each.dropped):
        yield Heading(f"Dropped: {dropped.total():,}", "--json lists each one")
        yield Pairs([(f"{count:,}", REASONS[reason]) for reason, count in dropped.most_common()])
    if errors := Counter(each.error for each in drafts if each.error):
        yield Heading(f"Failed: {errors.total():,}", "the same command tries these again")
        yield Pairs([(f"{count:,}", cause) for cause, count in errors.most_common(_MOST_CAUSES)])
    if found.path:
        named = [] if is_named else ["--set", f"benchmark.questions={found.path}"]
        yield Heading("Next")
        yield "Read the table, and fix or delete any row that is wrong. Then:"
        yield Text(f"  {shlex.join(['memsweep', 'run', str(file), *named])}", "code")
    elif dropped:
        yield "Try a higher --count, or a stronger model with --model."
