"""Disposable worktrees and the confinement around them. A sandbox knows no task."""
