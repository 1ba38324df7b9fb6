"""A page of results, which `--html` writes to a file and `view` serves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from models.store.reading.details import memories
from orchestrator.features.show import question_list
from orchestrator.features.show.listing import Listing
from orchestrator.rendering import html
from orchestrator.rendering.document import Block


@dataclass(frozen=True, slots=True)
class Page:
    """Figures, and then the questions behind them."""

    blocks: Sequence[Block]
    questions: Listing

    def save(self, db: Connection, path: Path) -> None:
        html.save([*self.blocks, *question_list.section(self.questions, partial(memories, db), db)], path)
