"""Segment by registering atlases, as the paper does for comparison."""
