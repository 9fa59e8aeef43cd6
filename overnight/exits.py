"""The exit statuses."""

from repository.errors import BadInput, InfrastructureError

INTERNAL_ERROR = FOUND_FAULT = 1
BAD_INPUT = 2
NEEDS_A_PERSON = 3
INTERRUPTED = 130


def status_of(error: BaseException) -> int:
    if isinstance(error, BadInput):
        return BAD_INPUT
    return NEEDS_A_PERSON if isinstance(error, InfrastructureError | OSError) else INTERNAL_ERROR
