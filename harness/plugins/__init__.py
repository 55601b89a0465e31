"""Finds plugins, and checks those from other packages as they load."""
