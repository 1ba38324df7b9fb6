"""The command line: planning, operating and reading sweeps."""
