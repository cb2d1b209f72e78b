"""Start a config, join its ranks, and load a model."""
