"""The table of questions, which the user reads and edits."""

import csv
import io
import json
import re
from collections.abc import Iterable

from orchestrator.features.questions.drafts import Draft
from orchestrator.rendering.text import excerpt
from orchestrator.result_files.table.writer import spreadsheet_cell
from worker.memory.strategies import show_date

_COLUMNS = ("id", "conversation", "category", "question", "answer", "evidence", "labels", "notes")
_QUOTED_CHARS = 400


def to_csv(drafts: Iterable[Draft]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    writer.writerows(map(spreadsheet_cell, _row(draft)) for draft in drafts)
    return file.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for another encoding.


def _row(draft: Draft) -> list[str | None]:
    question, ids = draft.question, draft.cited
    is_plain = not re.search(r"[,;|\[{]", "".join(ids))
    quotes = [
        (f"{show_date(each.time)}, " if each.time else "")
        + excerpt(f"{each.role}: {each.content}", _QUOTED_CHARS)
        for each in draft.evidence
    ]
    return [
        *(question.key, draft.conversation, question.category, question.text, question.reference),
        "; ".join(ids) if is_plain else json.dumps(ids, ensure_ascii=False),
        f"source={question.labels['source']}",
        "\n".join(quotes),
    ]
