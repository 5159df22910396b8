"""The stages chained in one process, and the jobs that run on finished maps."""
