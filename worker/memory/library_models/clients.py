"""A library's two OpenAI clients, which block, and the faults behind their errors."""

import openai

from worker.calls.api_keys import api_key
from worker.calls.http_errors import certificate_fault, classify
from worker.faults import Blocked, Fault, Invalid, Transient
from worker.memory.backend import Backend
from worker.memory.library_models.chat import Chat
from worker.memory.library_models.options import FrozenModelOptions, own_models
from worker.redaction import redact

EMBEDDED_CHARS = 20_000  # Hosted embedders take about 8,000 tokens.


class Clients:
    """Nothing is left to the library's defaults, which follow the environment."""

    def __init__(self, library: str, options: FrozenModelOptions, backend: Backend) -> None:
        self.notes, self.warnings, self._who = backend.notes, backend.warnings, f"backend {library.lower()}"
        models = own_models(backend.settings)
        own = [(each.base_url, api_key(each.access, self._who)) for each in (models.chat, models.embeddings)]
        self._keys = [key for _, key in own]
        (url, key), (embedding_url, embedding_key) = [backend.meter] * 2 if backend.meter else own
        # The meter is on this machine, so its calls must not go to a proxy.
        http = openai.DefaultHttpxClient(trust_env=False) if backend.meter else None
        client = openai.OpenAI(
            base_url=url,
            api_key=key or "none",
            timeout=backend.settings.access.timeout,
            max_retries=0,
            http_client=http,
        )
        self.chat = Chat(library, client, options, self.notes, self.warnings)
        self.embedder = client.with_options(base_url=embedding_url, api_key=embedding_key or "none")

    def fault(self, error: Exception, part: str) -> Fault:
        """A call to a model stores nothing, so as a write it counts as unsent."""
        who = f"{self._who}'s {part}"
        if isinstance(error, openai.APIConnectionError):
            late = isinstance(error, openai.APITimeoutError)
            lost = Transient(f"{who}: {'no reply in time' if late else 'cannot connect'}", "unsent", late)
            return certificate_fault(who, error) or lost
        if not isinstance(error, openai.APIStatusError):
            return Invalid(f"{who}: its reply is not in OpenAI's format")
        body = redact(redact(error.response.text, self._keys[0]), self._keys[1])
        fault = classify(who, error.status_code, error.response.headers, body)
        if error.status_code == 404 and not isinstance(fault, Blocked):
            return Blocked(f"{fault}; check the address in options")
        return Transient(str(fault), "unsent") if isinstance(fault, Transient) else fault
