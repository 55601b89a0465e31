"""Evaluation as a service: a table of jobs, worker processes, a REST API and its client."""
