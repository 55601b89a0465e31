"""Model providers, and the engine that local language models run on."""
