"""A few seeds, for CI. README.md describes the long run."""

import pytest

from tests.whole_project.sequence import play


@pytest.mark.parametrize("seed", range(1, 5))
def test_no_sequence_of_steps_breaks_an_invariant(seed, tmp_path, sandbox_variables):
    result = play(seed, tmp_path, sandbox_variables)
    assert not result.violation, str(result)
