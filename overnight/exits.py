"""The exit statuses."""

from repository.errors import BadInput, InfrastructureError

INTERNAL_ERROR = 1
CHECK_FAILED = 1
"""`verify` found a violation, or `eval --against` a regression."""
BAD_INPUT = 2
NEEDS_A_PERSON = 3
INTERRUPTED = 130


def status_of(error: BaseException) -> int:
    if isinstance(error, BadInput):
        return BAD_INPUT
    return NEEDS_A_PERSON if isinstance(error, InfrastructureError | OSError) else INTERNAL_ERROR
