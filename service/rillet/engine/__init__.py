"""Models as functions of their logs: group commit, replicas, checkpoints and feedback."""
