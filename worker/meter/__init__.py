"""The meter: an OpenAI-compatible address that counts and limits a backend's own model calls."""
