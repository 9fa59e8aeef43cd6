"""What a run does for the codebase's health: the garden, and the project's slow suite."""
