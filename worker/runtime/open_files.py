"""Each call in flight holds an open file, and a shell's usual limit on those is 256 or 1,024."""

import resource

_WANTED = 10_240  # The most that macOS gives.


def raise_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
