"""Starts a run each night, through the machine's own scheduler."""
