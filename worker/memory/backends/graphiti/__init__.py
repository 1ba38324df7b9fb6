"""The Graphiti library, inside the worker, on FalkorDB."""
