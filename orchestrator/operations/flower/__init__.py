"""Flower, with a row for each sweep and a list that refreshes."""
