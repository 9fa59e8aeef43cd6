"""The error with which the gate stops the work."""

from gate.text import clip
from sandbox.errors import MachineFault


class MissingEvidence(MachineFault):
    """The gate can't tell whether work is sound, and no candidate is to blame.

    Nothing lands, no flag or attempt is lost, and the run ends with this message.
    """

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(f"{cause}\n{clip(output.strip(), 1500)}".strip())
