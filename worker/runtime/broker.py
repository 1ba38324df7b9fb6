"""Connecting to Redis: how every client reads the URL, and what the server must be able to do."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import redis.asyncio
from redis import exceptions
from redis.connection import parse_url

from models.errors import BadInput

_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 5}
_VERIFY_MODES = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}
_UNUSED_KEYS = ("memsweep:check:a", "memsweep:check:b")  # In different slots of a cluster.
_CLUSTER_ERRORS = (exceptions.ClusterCrossSlotError, exceptions.ClusterDownError)


def split_tls(url: str) -> tuple[str, dict[str, Any]]:
    """The URL without its `ssl_` options, and the TLS settings for every client. Plain text has none.

    Left to read the URL themselves, the clients disagree: kombu verifies nothing by default, and Flower
    ignores the options.
    """
    settings = {name: value for name, value in parse_url(url).items() if name.startswith("ssl_")}  # type: ignore[no-untyped-call]
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        if settings:
            raise ValueError(f"{min(settings)} needs a URL that starts with rediss://.")
        return url, {}
    mode = _VERIFY_MODES.get(settings.get("ssl_cert_reqs", "required").lower().removeprefix("cert_"))
    if mode is None:
        raise ValueError(f"ssl_cert_reqs must be one of {', '.join(_VERIFY_MODES)}.")
    checks_name = mode != ssl.CERT_NONE and settings.get("ssl_check_hostname", True)
    others = [(name, value) for name, value in parse_qsl(parts.query) if name not in settings]
    return (
        parts._replace(query=urlencode(others)).geturl(),
        settings | {"ssl_cert_reqs": mode, "ssl_check_hostname": checks_name},
    )


def client(url: str) -> redis.asyncio.Redis:
    try:
        address, tls = split_tls(url)
    except ValueError as error:
        raise BadInput(_explain(error)) from None
    # The usual pool refuses a caller when its 100 connections are in use, as in a burst of searches.
    return redis.asyncio.Redis.from_pool(
        redis.asyncio.BlockingConnectionPool.from_url(address, **_TIMEOUTS, **tls)
    )


def check(url: str, *, events: bool = False) -> None:
    """Tries each kind of command that a sweep needs, since a server that refuses them still answers PING.

    Only Flower needs `events`.
    """
    try:
        address, tls = split_tls(url)
        with redis.Redis.from_url(address, retry=None, **_TIMEOUTS, **tls) as server:
            server.delete(*_UNUSED_KEYS)
            server.evalsha(str(server.script_load("return 1")), 0)
            if events:
                server.publish(_UNUSED_KEYS[0], "")
    except (redis.RedisError, ValueError, TypeError) as error:  # TypeError is for an unknown option.
        raise BadInput(_explain(error)) from None


def _explain(error: Exception) -> str:
    if isinstance(error, _CLUSTER_ERRORS) or "in cluster mode" in str(error):
        return (
            "The broker is in cluster mode, in which Celery cannot read several queues at once.\n"
            "Point MEMSWEEP_REDIS_URL at a Redis or Valkey that has cluster mode turned off."
        )
    if "DB index is out of range" in str(error):
        return (
            "The broker has no database of that number. A server in cluster mode usually has only 0.\n"
            "End MEMSWEEP_REDIS_URL with /0, on a Redis or Valkey that has cluster mode turned off."
        )
    if isinstance(error, exceptions.ReadOnlyError):
        return "The broker is a read-only replica.\nPoint MEMSWEEP_REDIS_URL at the primary."
    if isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(error):
        return (
            f"The broker refuses a command that memsweep needs: {error}\n"
            "Allow its user Lua scripts, and every key and channel: ACL SETUSER NAME ~* &* +@all -@admin"
        )
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            f"Cannot verify the broker's certificate: {error}\n"
            "MEMSWEEP_REDIS_URL must have a host name that is on the certificate. "
            "For a private authority, add ?ssl_ca_certs=FILE to it."
        )
    return f"Cannot reach the broker: {error}\nCheck MEMSWEEP_REDIS_URL."
