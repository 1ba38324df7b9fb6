"""An address, as the pages read it."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from sqlalchemy import Connection

from models.errors import BadInput
from models.store.archive import baselines
from models.store.queue import sweeps


class NotFound(BadInput):
    pass


@dataclass(frozen=True, slots=True)
class Asked:
    page: str  # The path's first part.
    name: str  # The rest of the path.
    query: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, path: str, query: str) -> "Asked":
        page, _, name = unquote(path).strip("/").partition("/")
        try:
            return cls(page, name, tuple(parse_qsl(query, errors="surrogatepass", max_num_fields=100)))
        except ValueError:
            raise BadInput("The address is damaged after its question mark.") from None

    def every(self, key: str) -> list[str]:
        return [value for name, value in self.query if name == key]

    def get(self, key: str) -> str:
        return next(iter(self.every(key)), "")

    def is_set(self, key: str) -> bool:
        return self.get(key).lower() not in ("", "0", "false", "no")

    def page_number(self) -> int:
        text = self.get("page")
        return max(1, int(text)) if text.isdecimal() and len(text) < 10 else 1


def sweep_named(db: Connection, name: str) -> sweeps.Sweep:
    """The sweep of a run or of a baseline. Unlike on the command line, a name never means a file."""
    if not name:
        raise NotFound("This address names no sweep.")
    if not name.isprintable():
        raise NotFound(f"There is no sweep named {name!r}.")
    sweep = name.partition("/")[0]
    try:
        if not sweeps.find(db, sweep) and (found := baselines.find(db, name.removeprefix(baselines.PREFIX))):
            sweep = found.runs[0].sweep
        return sweeps.named(db, sweep)
    except BadInput as error:
        raise NotFound(str(error)) from None
