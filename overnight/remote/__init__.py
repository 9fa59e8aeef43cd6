"""Runs sessions on other machines, through Temporal.

The run's side is `dispatch` and `remote_session`, and the worker's side is `worker` and `worker_session`.
Both sides use `protocol`, `git_transfer` and `validation`.
"""
