"""Bad input gets one clear message and exit status 2, before anything is queued or spent."""

import os
import socket
import subprocess
from unittest import mock

import pytest

from orchestrator.operations import presets
from orchestrator.planning import freeze, sweep_reader
from tests.harness import MEMSWEEP, roles


def stored(memsweep):
    return [memsweep.sql(f"SELECT count(*) FROM {table}") for table in ("sweeps", "shards", "conversations")]


def program(memsweep, *arguments, cwd=None, **environment):
    environment = os.environ | memsweep.environment | environment
    return subprocess.run(
        [MEMSWEEP, *arguments], env=environment, cwd=cwd, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("command", ["submit", "run"])
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("benchmark={name='beam', path='absent-folder'}", "absent-folder does not exist"),
        ("arms.raw.topk=5", "unknown key arms.raw.topk. The nearest known one is arms.raw.top_k"),
        ("benchmark.tiers=2M", "'2M' is unknown"),
        ("benchmark.conversations=0,77", "has no conversation 77"),
        ("judge.api_key_env=UNSET_TEST_KEY", "UNSET_TEST_KEY is not set"),
        ("judge.prompt=absent.txt", "absent.txt: No such file"),
        ("arms.raw.backend=http", "arms.raw.url is missing"),
        ("reuse=absent", "no sweep named 'absent'"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_queued(memsweep, provider, command, override, message):
    before = stored(memsweep)

    result = memsweep(command, memsweep.sweep(**roles(provider)), "--set", override, code=2)

    assert message in result.err
    assert (result.out, len(result.err.splitlines())) == ("", 1)
    assert (stored(memsweep), provider.count()) == (before, 0)


@pytest.mark.parametrize(("name", "start"), [("beam_100K.json", '[{"chat": [['), ("100K.parquet", "PAR1")])
def test_a_cut_off_data_file_is_named_and_nothing_is_queued(memsweep, tmp_path, name, start):
    (tmp_path / name).write_text(start)
    before = stored(memsweep)

    result = memsweep.run(memsweep.sweep(benchmark={"name": "beam", "path": tmp_path}), code=2)

    assert name in result.err and "cut off" in result.err
    assert stored(memsweep) == before


def test_an_unreachable_database_gets_a_message_without_a_traceback_or_the_password(memsweep):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://me:marked-password@127.0.0.1:{deaf.getsockname()[1]}/results"
        result = program(memsweep, "run", memsweep.sweep(), MEMSWEEP_DATABASE_URL=url)

    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: Cannot reach the database results")
    assert "Traceback" not in result.stderr and "marked-password" not in result.stderr


def test_flower_is_not_served_beyond_loopback_without_a_login(memsweep, monkeypatch):
    monkeypatch.delenv("MEMSWEEP_FLOWER_LOGIN", raising=False)
    with mock.patch("orchestrator.operations.flower.server.serve") as serve:
        result = memsweep("flower", "--address", "0.0.0.0", code=2)

    assert "needs a login" in result.err and "MEMSWEEP_FLOWER_LOGIN" in result.err
    serve.assert_not_called()


def test_init_writes_a_usable_file_and_never_overwrites(memsweep, tmp_path):
    file = tmp_path / "sweep.toml"
    memsweep("init", file)
    assert set(freeze.arms(sweep_reader.read(file))) == {"raw", "facts"}

    file.write_text("mine")

    assert "exists" in memsweep("init", file, code=2).err
    assert file.read_text() == "mine"


def test_init_offers_every_preset_file_with_its_description(memsweep, tmp_path):
    shown = " ".join(memsweep("init", "--help").out.replace("│", " ").split())
    assert all(path.stem in shown for path in presets.FOLDER.glob("*.toml"))
    assert "regression: A nightly check of a memory server" in shown

    assert "--new" in memsweep("init", tmp_path / "a.toml", "--preset", "regression").err
    assert "--new" not in memsweep("init", tmp_path / "b.toml", "--preset", "starter").err
    assert "starter" in memsweep("init", tmp_path / "c.toml", "--preset", "absent", code=2).err


def test_a_command_to_copy_is_never_wrapped(alone):
    file = alone.sweep(name="a-long-name-" * 5 + "end")
    command = f"memsweep run {file} --set repeats=2\n"
    assert command in alone("submit", file, "--set", "repeats=2").err
    assert command in alone("status", file).out


@pytest.mark.slow
def test_demo_runs_in_a_folder_that_has_modules_with_our_names(alone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in ("models/__init__.py", "prompts/__init__.py", "worker.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("raise SystemExit('imported the wrong module')")

    result = program(alone, "demo", cwd=folder)

    assert result.returncode == 0, result.stderr
    assert "extractive" in result.stdout and "lexical" in result.stdout
    assert "To run a full benchmark with real models" in result.stderr
    assert alone.status("demo")["state"] == "done"
