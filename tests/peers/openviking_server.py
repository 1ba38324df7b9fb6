"""The real OpenViking server. Its licence is the AGPL, so it has an environment of its own."""

import json
import os
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import until

PROGRAM = os.environ.get("OPENVIKING_PROGRAM")  # `make openviking` sets it.
_ACCOUNT = "memsweep"  # As in the shipped description.


@contextmanager
def openviking(program, folder, models_url, models_key, *, model="fake", embedder="fake", server=None):
    """Yields the server's address. It asks for no key, unless `server` has settings that say so.

    It sends its chat and embedding calls to `models_url`, from its start on. Vectors have 64 dimensions.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    access = {"provider": "openai", "api_base": models_url, "api_key": models_key}
    vectors = {"model": embedder, "dimension": 64, "input": "text", "encoding_format": "float"}
    settings = {
        "server": {"host": "127.0.0.1", "port": port} | (server or {}),
        "storage": {"workspace": str(folder / "data")},
        "vlm": access | {"model": model},
        "embedding": {"dense": access | vectors},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / "openviking.json").write_text(json.dumps(settings))
    environment = {
        "OPENVIKING_CONFIG_FILE": str(file),
        "HOME": str(folder),
        "PATH": os.defpath,
        "OPENAI_BASE_URL": models_url,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HF_HUB_OFFLINE": "1",
    }
    log, url = folder / "openviking.log", f"http://127.0.0.1:{port}"

    def healthy():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return _get(f"{url}/health")

    with log.open("w") as stream:
        command = [Path(program).absolute()]
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=stream, stderr=stream)
    try:
        until(healthy, timeout=400)
        yield url
    finally:
        process.kill()
        process.wait()


def left_in(url, folder):
    """The files and the vectors that a server with no key holds for memsweep's scopes.

    It leaves out the records of background tasks, which no call deletes.
    """
    users = folder / "data" / "viking" / _ACCOUNT / "user"
    files = [str(path.relative_to(users)) for path in users.glob("*/**/*") if path.is_file()]
    vectors, cursor = [], ""
    while cursor is not None:
        page = _get(f"{url}/api/v1/debug/vector/scroll?limit=1000{cursor and f'&cursor={cursor}'}")["result"]
        vectors += [each["uri"] for each in page["records"] if each["uri"].startswith("viking://user/mem")]
        cursor = page["next_cursor"] if page["records"] else None
    return sorted(files + vectors)


def _get(url):
    request = urllib.request.Request(url, headers={"X-OpenViking-Account": _ACCOUNT})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
        return json.load(reply)
