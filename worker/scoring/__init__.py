"""How an answer becomes a score."""
