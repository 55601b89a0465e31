"""Learned scorers: the consistency estimator, and the NLI model behind the C-score."""
