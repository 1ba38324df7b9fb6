"""What `backend check` found, for people and programs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.features.backend_check.run import Checked
from orchestrator.operations.scratch_scopes import Exchange
from orchestrator.rendering.document import Blocks, Heading, Pairs, Text, Tone
from orchestrator.rendering.text import listed, shortened
from worker.memory.backend import Exchanged

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "skipped": "warning"}


def as_json(results: Sequence[Checked]) -> dict[str, Any]:
    backends = [
        each.target.as_json(each.ok) | {"checks": list(map(asdict, each.findings))} for each in results
    ]
    return {"ok": all(each.ok for each in results), "backends": backends}


def document(result: Checked) -> Blocks:
    yield Heading(result.target.title)
    yield Pairs([((Text(f"{f.state:9}", _TONES[f.state]), f.name), f.reason) for f in result.findings])
    for finding in (each for each in result.findings if each.exchanges or each.requests):
        yield Heading(f"Before {finding.name} failed")
        sent = [row for each in finding.requests for row in _wire_rows(each)]
        yield Pairs(sent or [row for each in finding.exchanges for row in _rows(each)])
    yield from result.target.closing_lines()
    yield ""


def _wire_rows(exchanged: Exchanged) -> list[tuple[str, str]]:
    first, *rest = exchanged.request.split("\n")
    return [(exchanged.step, first), *(("", line) for line in rest), ("  got back", exchanged.reply)]


def _rows(exchange: Exchange) -> list[tuple[str, str]]:
    def quoted(texts: Sequence[str]) -> str:
        return listed([repr(shortened(text, 100)) for text in texts], 3) or "nothing"

    returned = "an error" if exchange.returned is None else quoted(exchange.returned)
    verb = "wrote" if exchange.kind == "write" else "searched for"
    return [(verb, f"{quoted(exchange.sent)} in {exchange.scope}"), ("  got back", returned)]
