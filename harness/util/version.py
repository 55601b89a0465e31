"""The package's version, for the layers that record it."""

__version__ = "0.2.0"
