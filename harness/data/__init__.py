"""Reading users' files, and finding or downloading data sets."""
