"""Graphiti's three model clients. It would send the calls of any that is left out to OpenAI."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import openai
from graphiti_core.cross_encoder.client import CrossEncoderClient
from graphiti_core.embedder.client import EmbedderClient
from graphiti_core.llm_client.openai_generic_client import OpenAIGenericClient
from graphiti_core.prompts.models import Message
from pydantic import BaseModel

from models.settings import digest
from worker.faults import Exhausted, Failure, Invalid
from worker.memory.backend import Backend
from worker.memory.backends.graphiti.attempt import Attempt
from worker.memory.backends.graphiti.options import Frozen
from worker.memory.backends.graphiti.package import WHO
from worker.memory.library_models.chat import Unfinished
from worker.memory.library_models.clients import Clients

R = TypeVar("R")
_THREADS = 256  # Each starts only when needed. The limiter bounds the searches, and Graphiti a write's calls.
_SKIP = "or set options.skip_unreadable"


class Unreadable(Invalid):
    """The model's reply is not what Graphiti asked for."""


class CutOff(Exhausted):
    """The model did not finish its reply."""


class Models(Clients):
    """Lasts as long as the backend. Its clients block, so it has threads for them."""

    def __init__(self, options: Frozen, backend: Backend) -> None:
        super().__init__("Graphiti", options, backend)
        self.options, self._threads = options, ThreadPoolExecutor(_THREADS, "graphiti")
        # The valid replies of a write that is not saved yet, so that its retry does not pay for them again.
        self.replies: dict[str, str] = {}

    async def send(self, part: str, request: Callable[[], R]) -> R:
        try:
            return await asyncio.wrap_future(self._threads.submit(request))
        except Unfinished as ending:
            cause = f'Graphiti\'s model did not finish its reply (finish_reason "{ending}")'
            raise CutOff(f"{cause}; raise the server's limit on output, {_SKIP}") from None
        except Exception as error:
            raise self.fault(error, part) from None


class Chat(OpenAIGenericClient):
    """Sends what Graphiti's own client sends. It checks every reply, and leaves retries to the harness."""

    def __init__(self, models: Models, attempt: Attempt) -> None:
        super().__init__(client=models.chat, structured_output_mode=models.options.structured_output_mode)
        self._models, self._attempt = models, attempt

    async def _generate_response_with_retry(  # type: ignore[override]
        self, messages: list[Message], response_model: type[BaseModel], max_tokens: int, **_: object
    ) -> Any:
        request = {
            "model": self._models.options.model,
            "messages": [
                {"role": each.role, "content": self._clean_input(each.content)} for each in messages
            ],
            "temperature": self.temperature,
            "max_tokens": max_tokens,
            "response_format": self._build_response_format(response_model),
        }
        return json.loads(await self._attempt.call(partial(self._ask, request, response_model)))

    async def _ask(self, request: dict[str, Any], shape: type[BaseModel]) -> str:
        if (key := digest(request)) in self._models.replies:
            return self._models.replies[key]
        reply = await self._models.send("model", lambda: self._models.chat.create(**request))
        try:
            text = self._strip_code_fences(reply.choices[0].message.content or "")
            fields = json.loads(text)
            shape.model_validate(fields)
            # Where every field has a default, any object would pass for a reply.
            if fields and fields.keys().isdisjoint(shape.model_fields):
                raise ValueError
        except (ValueError, AttributeError):
            raise Unreadable(
                "Graphiti could not read its model's reply; use a stronger model, "
                f"change options.structured_output_mode, {_SKIP}"
            ) from None
        self._models.replies[key] = text
        return text


class Embedder(EmbedderClient):
    """Graphiti's own cuts every vector to a length that it takes from the environment."""

    def __init__(self, models: Models, attempt: Attempt) -> None:
        self._models, self._attempt = models, attempt

    async def create(self, input_data: Any) -> list[float]:
        return (await self.create_batch([input_data] if isinstance(input_data, str) else input_data))[0]

    async def create_batch(self, input_data_list: list[str]) -> list[list[float]]:
        if not input_data_list:
            return []
        request = partial(self._embed, input_data_list)
        return await self._attempt.call(partial(self._models.send, "embedder", request))

    def _embed(self, texts: list[str]) -> list[list[float]]:
        options = self._models.options
        reply = self._models.embedder.embeddings.create(
            input=texts, model=options.embedding_model, dimensions=options.dimensions or openai.omit
        )
        vectors = [each.embedding for each in reply.data]
        if len(vectors) != len(texts) or not all(vectors):
            raise ValueError("a vector is missing")
        return vectors


class NoReranker(CrossEncoderClient):
    """The search that memsweep asks for ranks without one."""

    async def rank(self, query: str, passages: list[str]) -> list[tuple[str, float]]:
        raise Failure(f"{WHO}: it asked for a reranker, and has none")
