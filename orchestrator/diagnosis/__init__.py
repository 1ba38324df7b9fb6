"""Explaining wrong answers: reading the record, and what a model is asked about the rest."""
