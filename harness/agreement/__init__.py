"""`harness validate`: holds a metric against people's labels, and against controls."""
