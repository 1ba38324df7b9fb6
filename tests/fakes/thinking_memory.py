"""A memory server that calls a model of its own, and says nothing when such a call fails."""

import asyncio

import openai
from aiohttp import web

from tests.fakes.memory_server import MemoryServer


class ThinkingMemory(MemoryServer):
    """A write takes a chat call, and a search an embedding. With `later`, a write is followed by another."""

    def __init__(self, model_url, model_key, later=None):
        super().__init__()
        self._client = openai.AsyncOpenAI(base_url=model_url, api_key=model_key, max_retries=0)
        self._later, self._background = later, set()
        self.used = {}  # By what was done and by scope, the input tokens that the replies told.

    async def _respond(self, request, headers):
        if request.method == "POST":
            scope = request.body["user_id"]
            if request.path == "/search":
                asked = self._client.embeddings.create(model="vectors", input=request.body["query"])
                is_done = await self._count("search", scope, asked)
            else:
                is_done = await self._think(scope, request.body["messages"])
                if self._later:
                    self._background.add(asyncio.create_task(self._think_later(scope)))
            if not is_done:
                return web.json_response({"results": []})
        return await super()._respond(request, headers)

    async def _think(self, scope, messages):
        asked = self._client.chat.completions.create(model="thinker", messages=messages, max_tokens=200)
        return await self._count("write", scope, asked)

    async def _think_later(self, scope):
        await asyncio.sleep(self._later)
        await self._think(scope, [{"role": "user", "content": "Tidy up."}])

    async def _count(self, work, scope, asked):
        try:
            reply = await asked
        except openai.OpenAIError:
            return False
        self.used[work, scope] = self.used.get((work, scope), 0) + reply.usage.prompt_tokens
        return True

    async def _stop(self):
        await self._client.close()
        await super()._stop()
