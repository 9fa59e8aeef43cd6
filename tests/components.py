"""Real components that some tests need."""

import os

import pytest


def need(present, name):
    """Skip the test if this component is missing. CI has them all, so there it fails instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return present
