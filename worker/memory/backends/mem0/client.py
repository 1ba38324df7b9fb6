"""One scope of mem0, with its models. All here blocks, and every failure comes out as a fault."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC
from typing import Any, Literal

from psycopg import IntegrityError, OperationalError

from models.memory import Draft, Hit, Memory
from worker.faults import Exhausted, Failure, Fault, Invalid, Transient
from worker.memory.backend import Backend
from worker.memory.backends.mem0 import package
from worker.memory.backends.mem0.options import Frozen
from worker.memory.backends.mem0.stores import WHO, Store
from worker.memory.library_models.chat import Unfinished
from worker.memory.library_models.clients import EMBEDDED_CHARS, Clients
from worker.memory.provenance import mark, marked

_EMBEDDED_BYTES = 21_000  # Outside English, a character may be a whole token.


class _Stop(BaseException):
    """Carries a fault past mem0's `except Exception`, which would drop the memory and report success."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Models(Clients):
    def __init__(self, options: Frozen, backend: Backend) -> None:
        super().__init__("mem0", options, backend)
        self.options, self._dimensions = options, options.dimensions

    @property
    def config(self) -> dict[str, Any]:
        options, address = self.options, {"api_key": "none", "openai_base_url": self.options.base_url}
        chat = options.model_dump(include={"model", "is_reasoning_model"})
        embedder = {"model": options.embedding_model, "embedding_dims": options.dimensions}
        return {
            "llm": {"provider": "openai", "config": address | chat},
            "embedder": {"provider": "openai", "config": address | embedder},
            "custom_instructions": options.instructions,
        }

    def dimensions(self) -> int:
        if self._dimensions is None:
            try:
                reply = self.embedder.embeddings.create(
                    input=["size"], model=self.options.embedding_model, encoding_format="float"
                )
                self._dimensions = len(reply.data[0].embedding)
            except Exception as error:
                raise self.fault(error, "embedder") from None
        return self._dimensions


class Client:
    def __init__(self, memory: Any, scope: str, store: Store, models: Models) -> None:
        self._memory, self._scope, self._store, self._models = memory, scope, store, models
        self._notes, self._warnings, self._filters = models.notes, models.warnings, {"user_id": scope}
        self._has_keywords = False
        self._writing, self._inserted = threading.Lock(), list[str]()
        llm, embedder, vectors = memory.llm, memory.embedding_model, memory.vector_store
        # Its own clients retry by themselves, and go to OpenRouter if that key is in the environment.
        llm.client, embedder.client = models.chat, models.embedder
        ask, embed = llm.generate_response, self._stopping_on_error(embedder.embed)
        insert, by_keyword = vectors.insert, vectors.keyword_search
        llm.generate_response = lambda **request: self._extract(ask, request)
        embedder.embed = lambda text, memory_action=None: embed(self._short(text, memory_action))
        embedder.embed_batch = self._stopping_on_error(embedder.embed_batch)
        vectors.insert = lambda **rows: self._insert(insert, rows)
        vectors.keyword_search = lambda **query: self._keyword_hits(by_keyword(**query))

    def add(self, drafts: Sequence[Draft]) -> list[Memory]:
        """All or nothing, so that a write which met a failing model can be sent again."""
        with self._writing, faults(self._store, "ended"):
            self._inserted.clear()
            try:
                made = [memory for draft in drafts for memory in self._add(draft)]
            except _Stop:
                for id in self._inserted:
                    self._memory.vector_store.delete(vector_id=id)
                raise
            self._store.save(self._scope, self._memory)
            return made

    def listing(self) -> tuple[Memory, ...]:
        size = 1000  # There is no paging, and 20 come back by default.
        with faults(self._store):
            while len(items := self._memory.get_all(filters=self._filters, top_k=size)["results"]) >= size:
                size *= 10
        return tuple(map(_memory, items))

    def search(self, query: str, top_k: int) -> list[Hit]:
        with faults(self._store):
            found = self._memory.search(query, filters=self._filters, top_k=top_k, threshold=0)
        return [Hit(_memory(item), item["score"]) for item in found["results"]]

    def delete(self, id: str) -> None:
        with self._writing, faults(self._store), suppress(ValueError):
            self._memory.delete(id)

    def note_ranking(self) -> None:
        """It depends on what else is installed. Finding out also loads those models."""
        with faults(self._store):
            hits = self._memory.vector_store.keyword_search(query="a", top_k=1, filters=self._filters)
            self._has_keywords = keywords = hits is not None
            entities = package.load("mem0.utils.spacy_models").get_nlp_full() is not None
        state = {True: "on", False: "off"}
        self._notes.add(f"mem0 searched with keywords {state[keywords]} and entity boosts {state[entities]}.")

    def _add(self, draft: Draft) -> list[Memory]:
        # It drops a message of any other role silently.
        messages = [
            {"role": m.role, "content": m.content}
            if m.role in ("user", "assistant", "system")
            else {"role": "user", "content": f"{m.role}: {m.content}"}
            for m in draft.messages
        ]
        metadata = mark(draft)
        if draft.time:
            metadata["created_at"] = draft.time.replace(tzinfo=UTC).isoformat()
        reply = self._memory.add(
            messages or draft.text, user_id=self._scope, metadata=metadata, infer=draft.kind == "native"
        )
        return [Memory.of(draft, item["id"], item["memory"]) for item in reply["results"]]

    def _stopping_on_error(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(*arguments: Any, **named: Any) -> Any:
            try:
                return call(*arguments, **named)
            except Exception as error:
                raise _Stop(self._models.fault(error, "embedder")) from None

        return wrapped

    def _insert(self, insert: Callable[..., None], rows: dict[str, Any]) -> None:
        self._inserted += rows["ids"]
        try:
            insert(**rows)
        except Exception as error:
            raise _Stop(_store_fault(error, self._store, "ended")) from None

    def _short(self, text: str, action: str | None) -> str:
        kept = text[:EMBEDDED_CHARS].encode(errors="replace")[:_EMBEDDED_BYTES].decode(errors="ignore")
        if len(kept) < len(text) and action == "add":
            self._warnings.add("mem0 embedded only the start of some memories, so no search finds the rest.")
        elif len(kept) < len(text):
            self._notes.add(f"mem0 embedded at most the first {EMBEDDED_CHARS:,} characters of some texts.")
        return kept

    def _extract(self, ask: Callable[..., str | None], request: dict[str, Any]) -> str | None:
        """mem0 takes a reply that it cannot parse for one that found nothing to keep."""
        fault: Failure
        try:
            reply = ask(**request)
        except Unfinished as ending:
            cause = f'mem0\'s model did not finish its reply (finish_reason "{ending}")'
            fault = Exhausted(f"{cause}; raise the server's limit on output, or set options.skip_unreadable")
        except Exception as error:
            raise _Stop(self._models.fault(error, "model")) from None
        else:
            if _is_readable(reply):
                return reply
            cause = "mem0 could not read its model's reply"
            fault = Invalid(f"{cause}; use a stronger model, or set options.skip_unreadable")
        if not self._models.options.skip_unreadable:
            raise _Stop(fault)
        skipped = f"{cause} for some chunks, and stored nothing of them."
        self._warnings.add(skipped)
        self._notes.add(skipped)  # Programs that read a report look for it there.
        return None

    def _keyword_hits(self, hits: object) -> object:
        """mem0's stores give None where keyword search is off, and also where it failed."""
        if hits is None and self._has_keywords:
            self._warnings.add("mem0's keyword search failed for some questions, which it ranked without.")
        return hits


def _is_readable(reply: str | None) -> bool:
    """As mem0 parses it: it looks inside the text only if the whole is not JSON."""
    utils = package.load("mem0.memory.utils")
    text = utils.remove_code_blocks(reply or "")
    with suppress(ValueError, LookupError, TypeError):
        try:
            parsed = json.loads(text, strict=False)
        except ValueError:
            parsed = json.loads(utils.extract_json(text), strict=False)
        items = parsed["memory"]
        return isinstance(items, list) and all(isinstance(item["text"], str) for item in items)
    return False


@contextmanager
def faults(store: Store, fate: Literal["unsent", "ended"] = "unsent") -> Iterator[None]:
    try:
        yield
    except _Stop as stop:
        raise stop.fault from None
    except Fault:
        raise
    except Exception as error:  # mem0 passes on whatever its store raises.
        raise _store_fault(error, store, fate) from None


def _store_fault(error: Exception, store: Store, fate: Literal["unsent", "ended"]) -> Fault:
    cause = f"{WHO}: {type(error).__name__}: {' '.join(store.redact(str(error)).split())[:200]}"
    # Two workers that create the extension at once break a constraint.
    temporary = isinstance(error, OperationalError | IntegrityError | OSError)
    return Transient(cause, fate) if temporary else Failure(cause)


def _memory(item: dict[str, Any]) -> Memory:
    return marked(item["id"], item["memory"], item.get("metadata"))
