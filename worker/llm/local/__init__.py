"""Models that memsweep serves itself, on llama.cpp."""
