"""The command line. Modules here import little, so that `--help` and `list` answer at once."""
