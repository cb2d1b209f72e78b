"""SUSAN, for any anatomy."""
