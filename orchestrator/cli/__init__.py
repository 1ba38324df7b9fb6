"""The commands. Heavy imports wait inside each one, so that help is instant."""
