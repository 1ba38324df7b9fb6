"""JSON over HTTP to a memory server, with each way of going wrong turned into its fault."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from models.settings import BackendSettings
from worker.calls.api_keys import api_key
from worker.calls.http_errors import certificate_fault, classify
from worker.faults import Blocked, Failure, Fault, Invalid, Transient
from worker.memory.errors_in_replies import error_in, status_codes
from worker.redaction import redact, redact_reply

if TYPE_CHECKING:
    from worker.execution.services import Services

Shape = TypeVar("Shape", bound=BaseModel)
_FOR_EVERY_CALL = (401, 402, 403, 429)  # Codes that mean in a body what they mean as a status.


class NoRoute(Blocked):
    """The server has no such path, or does not take the method."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status  # For plug-ins.


class NotFound(NoRoute):
    """HTTP 404, which may also mean that a memory or a scope does not exist."""


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


class Rest:
    def __init__(
        self, settings: BackendSettings, services: "Services", auth: Callable[[str], dict[str, str]] = bearer
    ) -> None:
        self.who = f"backend {settings.url}"
        self._url, self._timeout, self._http = settings.url, settings.access.timeout, services.http
        self._key = api_key(settings.access, self.who)
        self._headers = auth(self._key) if self._key else {}

    async def request(self, method: str, path: str, **options: Any) -> Any:
        """`options` are aiohttp's, such as `json` and `params`."""
        return (await self.exchange(method, path, **options))[1]

    async def read(self, shape: type[Shape], method: str, path: str, **options: Any) -> Shape:
        """The reply as that shape, or a Failure that names the field at fault."""
        try:
            return shape.model_validate(await self.request(method, path, **options))
        except ValidationError as invalid:
            field = ".".join(part for part in invalid.errors()[0]["loc"] if isinstance(part, str)) or "object"
            route = path[path.rfind("/") :]  # The rest may name the scope, and equal causes must group.
            raise Failure(f"{self.who}: its reply to {route} has no valid {field}; check url") from None

    async def exchange(self, method: str, path: str, **options: Any) -> tuple[int, Any]:
        """The status and the body of a reply that reports no error, in either of them."""
        status, headers, text = await self.transmit(method, path, **options)
        return status, self.parse(f"{method} {path}", status, headers, text)

    async def transmit(self, method: str, path: str, **options: Any) -> tuple[int, dict[str, str], str]:
        """The status, the headers and the text of any reply."""
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=self._timeout)
        headers = {**(options.get("headers") or {}), **self._headers}
        options |= {"timeout": timeout, "headers": headers, "allow_redirects": False}
        try:
            async with self._http.request(method, f"{self._url}{path}", **options) as reply:
                text = redact_reply(await reply.text(errors="replace"), self._key)
        except aiohttp.ClientConnectorError as refused:
            unsent = Transient(f"{self.who}: cannot connect", "unsent")
            raise certificate_fault(self.who, refused) or unsent from None
        except TimeoutError:
            raise Transient(f"{self.who}: no reply within {self._timeout:g} s", "unknown", True) from None
        except aiohttp.ClientError:
            raise Transient(f"{self.who}: the connection was dropped", "unknown") from None
        return reply.status, {name.lower(): value for name, value in reply.headers.items()}, text

    def parse(self, route: str, status: int, headers: Mapping[str, str], text: str) -> Any:
        if status in (404, 405, 501) or 300 <= status < 400:
            missing = NotFound if status == 404 else NoRoute
            raise missing(f"{self.who}: HTTP {status} for {route}; check url", status)
        if status >= 400:
            raise self.fault(status, headers, text)
        try:
            body = json.loads(text) if text else None
        except ValueError:
            raise Transient(f"{self.who}: its reply is not JSON", "ended") from None
        if error := error_in(body):
            if code := next((code for code in status_codes(body) if code in _FOR_EVERY_CALL), None):
                raise self.fault(code, headers, text)
            raise Invalid(f"{self.who}: an error inside HTTP {status}: {error}")
        return body

    def fault(self, status: int, headers: Mapping[str, str], text: str) -> Fault:
        return classify(self.who, status, headers, redact(text, self._key))
