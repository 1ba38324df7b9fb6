"""Against the real OpenViking server, with a fake model behind it. `make openviking` runs these."""

import re
import tomllib
from types import SimpleNamespace

import httpx
import pytest

from tests.fakes import openviking_model
from tests.fakes.inner_models import InnerModels
from tests.harness import KEY
from tests.pages import ROOT
from tests.peers.backends import drive, frozen, said
from tests.peers.openviking_server import PROGRAM, left_in, openviking
from worker.faults import Blocked, Failure

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs the server that `make openviking` installs")
ARM = {"backend": "http", "options": {"api": "openviking"}, "strategy": "native"}


def as_a_model_would(kind, body):
    return openviking_model.reply(body)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openviking")
    with InnerModels() as models, openviking(PROGRAM, folder, models.url, "none") as url:
        yield SimpleNamespace(url=url, models=models, left=lambda: left_in(url, folder))


@pytest.fixture
def server(started):
    started.models.script = as_a_model_would
    return started


def test_a_sweep_is_scored_without_a_warning_and_its_clean_up_leaves_nothing(server, memsweep):
    arms = {unit: ARM | {"url": server.url, "unit": unit} for unit in ("pair", "session")}
    file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0"}, arms=arms, keep_memories=True)

    reports = memsweep.run(file, "--json").json["runs"]

    for report in reports:
        assert report["scored"] == report["planned"] and report["passed"] > 0
        assert [each for each in report["validity"] if each.startswith(report["run"])] == []
    assert {each.startswith("viking://") for each in server.left()} == {True, False}
    assert "records of its background tasks" in " ".join(memsweep("cleanup", file.stem).out.split())
    assert server.left() == []


def test_backend_check_finds_its_scopes_apart_and_deleted(server, memsweep):
    file = memsweep.sweep(arms={"mine": ARM | {"url": server.url}})

    checked = memsweep("backend", "check", file, "--json", "--memories", 3, "--disposable", code=1)

    (backend,) = checked.json["backends"]
    passed = {each["name"] for each in backend["checks"] if each["state"] == "pass"}
    assert passed >= {"searchable", "dates", "isolation", "prefixes", "delete", "delete_spares"}
    assert (backend["left"], server.left()) == ({}, [])


@pytest.mark.parametrize(("kind", "answer"), [("completions", "No program."), ("embeddings", 400)])
def test_a_write_whose_model_call_failed_is_a_failure(server, kind, answer):
    server.models.script = lambda asked, body: answer if asked == kind else as_a_model_would(asked, body)

    async def steps(backend):
        try:
            await backend.add("memsweep-failing", said(backend, 0, "My cat is called Tofu."))
        finally:
            server.models.script = as_a_model_would
            await backend.delete_scope("memsweep-failing")

    with pytest.raises(Failure, match="work in the background failed") as failure:
        drive(frozen(url=server.url, **ARM), steps)
    assert failure.value.spoils_scope


def test_a_wrong_address_does_not_pass_for_an_empty_scope(server):
    with pytest.raises(Blocked, match="check url"):
        drive(frozen(url=f"{server.url}/wrong", **ARM), lambda backend: backend.listing("memsweep-any"))


def test_a_server_whose_key_decides_the_user_is_not_written_to(server, tmp_path, monkeypatch):
    settings = {"auth_mode": "api_key", "root_api_key": KEY}
    with openviking(PROGRAM, tmp_path, server.models.url, "none", server=settings) as url:
        account, root = {"account_id": "team", "admin_user_id": "ana"}, {"X-API-Key": KEY}
        made = httpx.post(
            f"{url}/api/v1/admin/accounts", json=account, headers=root, trust_env=False, timeout=60
        )
        monkeypatch.setenv("TEST_KEY", made.json()["result"]["user_key"])
        with pytest.raises(Failure, match="reply to open does not meet ok"):
            drive(
                frozen(url=url, api_key_env="TEST_KEY", **ARM),
                lambda backend: backend.add("memsweep-one", said(backend, 0, "My cat is called Tofu.")),
            )


def test_the_manuals_arm_for_a_trusted_server_writes_finds_and_deletes(server, tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/shipped-descriptions.md").read_text()
    arm = tomllib.loads(re.search(r"```toml\n(\[arms.trusted\].*?)```", page, re.S)[1])["arms"]["trusted"]
    monkeypatch.setenv(arm["api_key_env"], KEY)

    async def steps(backend):
        await backend.add("memsweep-one", said(backend, 0, "My cat is called Tofu."))
        assert "Tofu" in (await backend.search("memsweep-one", "What is my cat called?", 5))[0].memory.text
        await backend.delete_scope("memsweep-one")
        assert (await backend.listing("memsweep-one")).memories == ()

    settings = {"auth_mode": "trusted", "root_api_key": KEY}
    with openviking(PROGRAM, tmp_path, server.models.url, "none", server=settings) as url:
        drive(frozen(**arm | {"url": url}), steps)
    files = [path for path in (tmp_path / "data" / "viking").rglob("*") if path.is_file()]
    assert files and not any(b"Tofu" in path.read_bytes() for path in files)
