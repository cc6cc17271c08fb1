"""Models as functions of their logs: group commit, following, checkpoints and backups."""
