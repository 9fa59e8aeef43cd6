"""The two errors that every layer may raise. Expected outcomes are values instead."""


class BadInput(Exception):
    """The user has to mend something. The message says what and how; the command exits 2."""


class InfrastructureError(Exception):
    """Git, the disk or a sandbox failed. The agent's work is not the cause, so it costs no attempt."""
