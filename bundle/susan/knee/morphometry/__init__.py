"""Volume, thickness and area of a knee, by region."""
