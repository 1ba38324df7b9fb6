"""The forms in which chat logs are saved: one file for each, and `catalog.py` to find them."""
