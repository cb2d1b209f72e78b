"""One module a command. They load torch only when called, which keeps `--help` and `inspect` quick."""
