"""Work through cases, and write what comes of them."""
