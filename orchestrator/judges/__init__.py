"""Tools for judges: rescoring with another, and checking one."""
