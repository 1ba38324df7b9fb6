"""JSON over HTTP to a memory server, with each way of going wrong turned into its fault."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from models.settings import BackendSettings
from worker.faults import Blocked, Transient, api_key, classify, redact

if TYPE_CHECKING:
    from worker.services import Services


class NoRoute(Blocked):
    """The server has no such path, or does not take the method."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status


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
        import aiohttp

        options |= {"timeout": aiohttp.ClientTimeout(total=self._timeout), "headers": self._headers}
        try:
            async with self._http.request(
                method, f"{self._url}{path}", allow_redirects=False, **options
            ) as reply:
                text = redact(await reply.text(errors="replace"), self._key)
        except aiohttp.ClientConnectorError:
            raise Transient(f"{self.who}: cannot connect", "unsent") from None
        except TimeoutError:
            raise Transient(f"{self.who}: no reply within {self._timeout:g} s", "unknown", True) from None
        except aiohttp.ClientError:
            raise Transient(f"{self.who}: the connection was dropped", "unknown") from None
        if reply.status in (404, 405, 501) or 300 <= reply.status < 400:
            raise NoRoute(f"{self.who}: HTTP {reply.status} for {method} {path}; check url", reply.status)
        if reply.status >= 400:
            raise classify(self.who, reply.status, {k.lower(): v for k, v in reply.headers.items()}, text)
        try:
            return json.loads(text) if text else None
        except ValueError:
            raise Transient(f"{self.who}: its reply is not JSON", "ended") from None
