"""A backend's thread may be importing `httpx` at the moment that a worker makes its first endpoint."""

import subprocess
import sys

SLOW_HTTPX = """
import time
import __main__

__main__.importing.set()
time.sleep(1)
Auth = Client = AsyncClient = URL = Response = Timeout = Limits = type("Unused", (), {})
"""
WORKER = """
import asyncio
import threading
import openai
from worker.llm.client import Endpoint, http_client, load_sdk

async def main():
    threading.Thread(target=__import__, args=["httpx"]).start()
    importing.wait()
    load_sdk()
    print(Endpoint(http_client(), "http://127.0.0.1:9/v1", None).url)

importing = threading.Event()
asyncio.run(main())
"""


def test_an_endpoint_is_made_while_another_thread_imports_httpx(tmp_path):
    (tmp_path / "httpx.py").write_text(SLOW_HTTPX)
    done = subprocess.run(
        [sys.executable, "-c", WORKER], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "http://127.0.0.1:9/v1/chat/completions\n", done.stderr
