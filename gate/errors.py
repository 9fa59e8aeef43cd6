"""The error with which the gate stops the work."""

from repository.errors import InfrastructureError
from repository.text import clip


class MissingEvidence(InfrastructureError):
    """The gate can't tell whether work is sound, and no candidate is to blame.

    Nothing lands, no flag or attempt is lost, and the run ends with this message.
    """

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(f"{cause}\n{clip(output.strip(), 1500)}".strip())
