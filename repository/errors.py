"""The two errors that every layer may raise. Expected outcomes are values instead."""


class BadInput(Exception):
    """The user has to mend something. The message says what and how; the command exits 2."""


class InfrastructureError(Exception):
    """The machine failed (git, the disk, a sandbox). It is nobody's work at fault, and costs no attempt."""
