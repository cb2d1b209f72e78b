"""Serve a model through MONAI Label, and pack one for sharing."""
