"""Metrics, clean-up and verdicts: arrays in, numbers out."""
