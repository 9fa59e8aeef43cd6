"""Runs agents: the model loop, providers, tools, hooks and budgets. It knows nothing about features."""
