"""Trying a backend outside a sweep: is it correct, and does it stay fast as it grows."""
