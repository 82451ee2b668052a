"""Normalise columns -> fit -> judge -> act -> explain. Knows nothing of files, reports or integrations."""
