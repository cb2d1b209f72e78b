"""Find, choose and pair scans and their labels."""
