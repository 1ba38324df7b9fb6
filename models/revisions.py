"""The names of revisions. A sweep is NAME until it is revised, and then NAME@1, NAME@2 and so on."""

MARK = "@"  # No name in a sweep file can hold it.


def sweep_of(name: str) -> str:
    return name.partition(MARK)[0]


def number_of(name: str) -> int:
    """Of a stored name."""
    return int(name.partition(MARK)[2] or 1)


def numbered(name: str, number: int | None = None) -> str:
    """A name that means one revision, whatever revisions follow. By default, the one of this stored name."""
    return f"{sweep_of(name)}{MARK}{number or number_of(name)}"


def as_prefix(name: str) -> str:
    """For the name of a sweep that derives from this one. It is the same before and after a revision."""
    return sweep_of(name) if number_of(name) == 1 else name.replace(MARK, "-r")
