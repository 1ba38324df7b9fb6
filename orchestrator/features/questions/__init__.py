"""Having a model write questions about a user's own logs."""
