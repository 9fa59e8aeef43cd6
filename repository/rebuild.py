"""This name has moved to `repository.merge_base_branch`."""

from repository.merge_base_branch import rebuild

__all__ = ["rebuild"]
