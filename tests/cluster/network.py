"""Hosts on one machine: network namespaces of the test's own, on a bridge inside the first.

Every link is made inside those namespaces, so the machine's own interfaces and routes are never touched,
and nothing in them can reach or be reached by anything else.
"""

import ctypes
import os
import secrets
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

SERVERS = "servers"
ADDRESS = "10.77.0.1"  # Of the servers' host.
_CLONE_NEWNET = 0x40000000


class Network:
    """Within the `with` block the test itself is on the servers' host, with all that it starts."""

    def __init__(self, folder, *others):
        self._tag, self._others, self._made = f"memsweep-{secrets.token_hex(3)}", others, []
        self._names = folder / "hosts"
        self._names.write_text(f"127.0.0.1 localhost\n{ADDRESS} postgres redis\n")

    @contextmanager
    def up(self):
        try:
            self._build()
            with Path("/proc/thread-self/ns/net").open() as own, self._file(SERVERS).open() as servers:
                _join(servers)
                try:
                    yield self
                finally:
                    _join(own)
        finally:
            for host in self._made:
                subprocess.run(["ip", "netns", "delete", self._namespace(host)], check=True)

    def on(self, host, *, name=None, hidden=()):
        """The start of a command line that runs the rest there, with the `hidden` folders empty."""
        steps = [["hostname", name or host], ["mount", "--bind", self._names, "/etc/hosts"]]
        steps += [["mount", "-t", "tmpfs", "none", folder] for folder in hidden]
        script = " && ".join([*(shlex.join(map(str, step)) for step in steps), 'exec "$@"'])
        private = ["unshare", "--mount", "--uts", "--propagation", "private"]
        return ["ip", "netns", "exec", self._namespace(host), *private, "sh", "-c", script, "sh"]

    def link(self, host, state):
        """Pulls or plugs the host's cable at the far end, so that its packets are lost in silence."""
        self._ip(SERVERS, f"link set to-{host} {state}")

    def give_up_soon(self):
        """The servers' kernel drops a silent peer in seconds, which by default takes a quarter of an hour."""
        setting = "echo 2 > /proc/sys/net/ipv4/tcp_retries2"
        subprocess.run(["ip", "netns", "exec", self._namespace(SERVERS), "sh", "-c", setting], check=True)

    def _build(self):
        try:
            for host in (SERVERS, *self._others):
                subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True, capture_output=True)
                self._made.append(host)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", b"").decode().strip() or error
            pytest.skip(f"it needs iproute2, and the right to make network namespaces: {cause}")
        self._ip(SERVERS, "link set lo up", "link add switch type bridge")
        self._ip(SERVERS, f"address add {ADDRESS}/24 dev switch", "link set switch up")
        for number, host in enumerate(self._others, 2):
            cable = f"link add to-{host} type veth peer name eth0 netns {self._namespace(host)}"
            self._ip(SERVERS, cable, f"link set to-{host} master switch up")
            self._ip(host, "link set lo up", f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up")

    def _ip(self, host, *commands):
        for command in commands:
            subprocess.run(["ip", "-netns", self._namespace(host), *command.split()], check=True)

    def _namespace(self, host):
        return f"{self._tag}-{host}"

    def _file(self, host):
        return Path("/var/run/netns") / self._namespace(host)


def _join(namespace):
    """Moves this thread alone. Python has `os.setns` from 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
