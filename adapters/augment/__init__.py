"""Counterfactual augmentation of PersonaChat and Dialogue NLI, with any model as the writer."""
