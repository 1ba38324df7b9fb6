"""The chat model and the embedder behind a memory library that runs inside the worker."""
