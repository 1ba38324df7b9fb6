"""Finding a tier's folder, or downloading it from the authors' repository."""

import hashlib
import re
import tarfile
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from models.errors import BadInput
from orchestrator.benchmarks import local_copy
from orchestrator.files.text import warn
from orchestrator.rendering.console import say
from worker.machine import folders

ARCHIVE = "https://github.com/geniesinc/Memora/archive/a6493188efc836d6511ed5e4163fe3ba87da30ff.tar.gz"
# GitHub may compress an archive anew, so these are of a tier's files, in the order of their paths.
DIGESTS = {
    "weekly": "5e42c15a35317199f8cfdd823d1713f0feabe9b5288c26d3552b1041e9d469de",
    "monthly": "b5a2b1c2b2b78f4e23b3dc4e6b6db6bac8bd7c0529916c7e2fc947f45010ca5f",
    "quarterly": "48e6573980b3cc13c535be83f3ff0ec28d2a155482d10a423326a912f7485286",
}
_ALTERNATIVE = "or set benchmark.path to a clone of geniesinc/Memora."


def folder_of(path: Path | None, tier: str) -> Path:
    if path is None:
        return _downloaded(tier)
    (found, *_) = local_copy.find(path, tier, DIGESTS, _named, "folder weekly, monthly or quarterly")
    if _digest(found) != DIGESTS[tier]:
        warn(f"{found} differs from the published Memora, so its scores may not compare with published ones.")
    return found


def _named(paths: list[Path], tier: str) -> list[Path]:
    return [each for each in paths if each.name.lower() == tier and each.is_dir()]


def _digest(folder: Path) -> str:
    hashed = hashlib.sha256()
    for file in sorted(folder.rglob("*.json")):
        hashed.update(file.read_bytes())
    return hashed.hexdigest()


def _downloaded(tier: str) -> Path:
    folder = folders.cache() / "benchmarks" / f"memora-{tier}-{DIGESTS[tier][:8]}"
    if folder.exists():
        return folder
    say(f"Downloading {ARCHIVE}")
    wanted = re.compile(rf"[^/]+/data/{tier}/(\w+/(conversations/)?\w+\.json)")
    try:
        folder.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as temporary, urlopen(ARCHIVE, timeout=30) as reply:
            with tarfile.open(fileobj=reply, mode="r|gz") as archive:
                for member in archive:
                    if (
                        (found := wanted.fullmatch(member.name))
                        and member.isfile()
                        and (data := archive.extractfile(member))
                    ):
                        (file := Path(temporary, tier, found[1])).parent.mkdir(parents=True, exist_ok=True)
                        file.write_bytes(data.read())
            if _digest(Path(temporary)) != DIGESTS[tier]:
                raise BadInput(f"The download of {ARCHIVE} is not the pinned data. Try again, {_ALTERNATIVE}")
            if not folder.exists():
                Path(temporary, tier).rename(folder)
    except (OSError, HTTPException, tarfile.TarError) as error:
        reason = getattr(error, "reason", error)
        raise BadInput(f"Cannot download {ARCHIVE}: {reason}. Check the network, {_ALTERNATIVE}") from error
    return folder
