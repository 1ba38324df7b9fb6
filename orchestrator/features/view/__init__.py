"""`view`: every stored result, served read-only to a browser."""
