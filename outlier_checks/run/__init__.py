"""Takes a source through the engine piece by piece, and writes the run folder."""
