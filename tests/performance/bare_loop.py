"""The baseline for overhead: a run's own requests again, with only asyncio and the SDK."""

import asyncio
import json
import sys
from pathlib import Path

import openai


async def main(url, bodies):
    client = openai.AsyncOpenAI(
        base_url=url, api_key="none", max_retries=0, http_client=openai.DefaultAioHttpClient()
    )

    async def work():
        while bodies:
            await client.chat.completions.create(**bodies.pop())

    async with client:
        await asyncio.gather(*(work() for _ in range(256)))


asyncio.run(main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text())))
