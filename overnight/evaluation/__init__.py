"""`overnight eval`: trials of whole tasks, scored by tests that no agent sees."""
