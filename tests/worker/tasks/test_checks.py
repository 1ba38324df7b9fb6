"""A task's test and its packages. The package index is a fake, after the simple repository API (PEP 503)."""

import asyncio
import io
import zipfile

import pytest
from aiohttp import web

from models.tasks import Task
from tests.fakes.server import Server
from tests.tasks import agent
from worker.machine.programs import COMPLETE
from worker.tasks import checks
from worker.tasks.packages import Unscorable


class Index(Server):
    prefix, status = "/simple", None

    def __init__(self):
        self.downloads = []

    async def handle(self, request):
        name = request.path.strip("/").rpartition("/")[2]
        if self.status:
            return web.Response(status=self.status)
        if name.endswith((".whl", ".tar.gz")):
            self.downloads.append(name)
            return web.Response(body=wheel(name.partition("-")[0]))
        if name not in ("own", "added", "source"):
            return web.Response(status=404)
        file = f"{name}-1.0" + (".tar.gz" if name == "source" else "-py3-none-any.whl")
        return web.Response(text=f'<!DOCTYPE html><a href="/{file}">{file}</a>', content_type="text/html")


def wheel(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(
            f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{name}-1.0.dist-info/RECORD", "")
    return data.getvalue()


@pytest.fixture(autouse=True)
def index(monkeypatch, tmp_path):
    with Index() as server:
        settings = {"CONFIG_FILE": "/dev/null", "INDEX_URL": server.url, "RETRIES": "0", "NO_CACHE_DIR": "1"}
        for name, value in (settings | dict.fromkeys(("EXTRA_INDEX_URL", "FIND_LINKS"), "")).items():
            monkeypatch.setenv(f"PIP_{name}", value)
        checks.sandbox.require()  # From the usual cache.
        monkeypatch.setenv("MEMSWEEP_CACHE", str(tmp_path))
        yield server


def check(script, own="", now=None):
    task = Task({"requirements.txt": ("file", own)}, {"test.sh": ("file", script)}, {})
    return asyncio.run(
        checks.test(task, {"requirements.txt": ("file", own if now is None else now)}, agent())
    )


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ("true", True),
        ("exit 3", False),
        ("echo 0 > /logs/verifier/reward.txt", False),
        ("echo 0.5 > /logs/verifier/reward.txt", False),
        ("echo 1 > /logs/verifier/reward.txt; exit 1", True),
        (
            """cd /logs/verifier; echo 0 > reward.txt; echo '{"reward": 1.0, "speed": 0}' > reward.json""",
            True,
        ),
        ("""echo '{"accuracy": 0}' > /logs/verifier/reward.json""", False),
    ],
)
def test_a_reward_file_decides_in_place_of_the_exit_status(script, passed):
    assert check(script).passed == passed


@pytest.mark.parametrize("text", ["", "nan", "good"])
def test_a_reward_that_is_no_number_is_no_score(text):
    with pytest.raises(Unscorable, match="holds no single reward"):
        check(f"echo {text} > /logs/verifier/reward.txt")


@pytest.mark.slow
def test_a_set_is_installed_once_and_again_if_it_was_half_built(index, tmp_path):
    assert check("python -c 'import own'", "own\n").passed
    assert check("python -c 'import own'", "\ufeff# Needed\r\nown  # Any version\r\n").passed
    assert len(index.downloads) == 1

    for path in (*tmp_path.rglob(COMPLETE), *tmp_path.rglob("own.py")):
        path.unlink()
    assert check("python -c 'import own'", "own\n").passed
    assert check("PYTHONPATH=/app python -c 'import own, added'", "own\n", "own\nadded==1.0\n").passed
    assert [name.partition("-")[0] for name in index.downloads] == ["own", "own", "own", "added"]


@pytest.mark.slow
def test_a_package_that_the_agent_made_up_is_its_failure_and_an_index_that_is_away_is_not(index):
    for line in (
        "absent",
        "source",
        "added==2",
        f"added @ {index.url}/added-1.0-py3-none-any.whl",
        "-e .",
        "mine.whl",
    ):
        found = check("true", now=line)
        assert not found.passed and "requirements.txt" in found.output
    assert not index.downloads
    assert not check("true", "own==1.0", "own==1.0\nown>1").passed

    with pytest.raises(
        Unscorable, match="could not be installed: ERROR: No matching distribution found for absent"
    ):
        check("true", "absent")
    for index.status in (503, 403):
        with pytest.raises(Unscorable, match="the package index is away"):
            check("true", now="added")
