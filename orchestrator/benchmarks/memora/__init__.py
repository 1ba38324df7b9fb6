"""Memora (Uddin et al., Genies), in which facts are updated and deleted as the days pass."""
