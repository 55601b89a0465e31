"""Language models that judge replies."""
