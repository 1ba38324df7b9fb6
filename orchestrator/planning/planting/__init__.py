"""The controls that add made-up messages to a conversation."""
