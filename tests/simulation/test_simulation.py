import pytest

from tests.simulation.search import search

HISTORIES_EACH = 40


@pytest.mark.parametrize("first", range(0, 6 * HISTORIES_EACH, HISTORIES_EACH))
def test_no_history_breaks_a_promise(first):
    for failure in search(range(first, first + HISTORIES_EACH)):
        pytest.fail(str(failure), pytrace=False)


@pytest.mark.parametrize("seed", [1070, 1756, 3228, 14270])
def test_a_history_that_once_broke_one(seed):
    assert not search([seed])
