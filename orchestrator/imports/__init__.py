"""Results that were made elsewhere, read from files."""
