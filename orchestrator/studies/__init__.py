"""Studies: questions about a memory system that a sweep's scores do not answer."""
