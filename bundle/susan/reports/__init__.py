"""Self-contained HTML reports, and the tables beside them."""
