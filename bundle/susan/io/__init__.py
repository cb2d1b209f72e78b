"""Find cases, read volumes, write masks and tables, and run a batch."""
