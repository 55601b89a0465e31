"""What every plugin needs to run a model on this machine. Most of these modules import torch."""

from harness.local.reuse import keep_loaded

__all__ = ["keep_loaded"]
