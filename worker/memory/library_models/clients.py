"""A library's two OpenAI clients, which block, and the faults behind their errors."""

import openai

from models.sweep_file import Access
from worker.calls.api_keys import api_key
from worker.calls.http_errors import certificate_fault, classify
from worker.faults import Blocked, Fault, Invalid, Transient
from worker.memory.library_models.chat import Chat
from worker.memory.library_models.options import FrozenModelOptions
from worker.redaction import redact

EMBEDDED_CHARS = 20_000  # Hosted embedders take about 8,000 tokens.
Endpoint = tuple[str, str | None]  # An address, and its key.


def endpoints(options: FrozenModelOptions, access: Access, who: str) -> tuple[Endpoint, Endpoint]:
    """The chat model's, and the embedder's."""
    key = api_key(access, who)
    embedding_url = options.embedding_base_url or options.base_url
    embedding_key = api_key(Access(api_key_env=options.embedding_api_key_env), who)
    if embedding_url == options.base_url:  # A key never passes to another address.
        embedding_key = embedding_key or key
    return (options.base_url, key), (embedding_url, embedding_key)


class Clients:
    """Nothing is left to the library's defaults, which follow the environment."""

    def __init__(
        self, library: str, options: FrozenModelOptions, access: Access, notes: set[str], warnings: set[str]
    ) -> None:
        self.notes, self.warnings, self._who = notes, warnings, f"backend {library.lower()}"
        (url, key), (embedding_url, embedding_key) = endpoints(options, access, self._who)
        self._keys = key, embedding_key
        client = openai.OpenAI(base_url=url, api_key=key or "none", timeout=access.timeout, max_retries=0)
        self.chat = Chat(library, client, options, notes, warnings)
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
