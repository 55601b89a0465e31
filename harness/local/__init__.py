"""What every plugin needs to run a model on this machine. These modules import torch."""
