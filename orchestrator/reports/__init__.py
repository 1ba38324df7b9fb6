"""Figures and results, laid out for people and programs."""
