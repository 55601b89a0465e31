"""From a model's name to its provider, and from a provider to replies that can be scored."""
