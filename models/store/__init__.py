"""Every query and state transition. Each function runs in its caller's transaction."""
