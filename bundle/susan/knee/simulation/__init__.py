"""Simulated knee MRI: a knee from the shape model becomes a map of tissues, then slices, signal and artefacts."""
