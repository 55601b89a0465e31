"""Learned scorers: the contradiction check, the grader, the C-score and the estimator."""
