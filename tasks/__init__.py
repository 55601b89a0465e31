"""The built-in tasks: their readers, instructions and metrics."""
