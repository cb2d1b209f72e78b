"""Align scans with elastix, and resample them."""
