"""Simulated knees."""
