"""One run on several replicas of its model. Ray is imported by `pool` and `cluster` alone."""
