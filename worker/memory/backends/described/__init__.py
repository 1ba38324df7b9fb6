"""A memory server that a TOML file describes: docs/reference/descriptions.md."""
