"""Memory backends, and the strategies that feed them."""
