"""Local mode: the Postgres and Redis servers that memsweep runs on this machine."""
