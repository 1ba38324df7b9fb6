"""An AutoMem server."""
