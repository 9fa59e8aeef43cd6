"""Hooks watch an agent. They run before a tool, after it, and when the model ends its turn."""
