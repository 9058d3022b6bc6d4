"""The one status, from what was asked and scored alone."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polar_async.store.entries import Slot
from polar_async.store.status import Ask, status

SLOTS = tuple(Slot(name, "medical", 1, 1) for name in "abcdef")


def keys(ids, repeats=1):
    return {(id, repeat) for id in ids for repeat in range(1, repeats + 1)}


def planned(*asks, merged=False):
    return set(status(asks, (), merged).planned)


def test_launches_add_up():
    assert planned(Ask(1, SLOTS[:2], repeats=2), Ask(2, SLOTS[1:3])) == keys("ab", 2) | keys("c")


def test_a_shard_stands_for_itself_and_a_merge_for_the_whole_selection_with_every_repeat():
    shards = Ask(1, SLOTS, 3, "1/2"), Ask(2, SLOTS, 1, "2/2")
    assert planned(*shards) == keys("ace", 3) | keys("bdf")
    assert planned(*shards, merged=True) == keys("abcdef", 3)


@pytest.mark.parametrize(("scored", "missing"), [("ad", ["2/3", "3/3"]), ("abde", ["3/3"]), ("abcdef", [])])
def test_a_shard_is_missing_only_while_it_has_something_unscored(scored, missing):
    found = status([Ask(1, SLOTS, shard="1/3")], keys(scored), merged=True)
    assert (found.missing_shards, found.complete) == (missing, not missing)


@pytest.mark.parametrize(("selection", "missing"), [(SLOTS[:4], ["2/2"]), (SLOTS[1:], ["2/2"]), (SLOTS, [])])
def test_a_shard_whose_selection_is_not_known_is_made_up_for_by_one_that_is_as_large(selection, missing):
    share = Ask(1, SLOTS[:3], shard="1/2", share_of=(6, "digest"))
    assert status([share, Ask(2, selection)], keys("abcdef"), merged=True).missing_shards == missing


def test_an_early_stop_wants_all_until_it_has_its_answer():
    assert planned(Ask(1, SLOTS, stop="gate", readable="abcd")) == keys("abcd")
    found = status([Ask(1, SLOTS, stop="precision", stopped_after="ab")], keys("abe"), merged=False)
    assert (set(found.planned), found.dropped, found.complete) == (keys("ab"), list(SLOTS[2:]), True)


@pytest.mark.parametrize(
    ("other", "is_answered"),
    [({"at": 1}, True), ({"at": 3, "limit": 9}, True), ({"at": 1, "limit": 9}, False), ({"stop": "gate"}, False)],
    ids=str,
)
def test_an_unanswered_stop_is_answered_by_the_same_rule_or_a_later_one(other, is_answered):
    killed = Ask(2, SLOTS, stop="precision", limit=3)
    assert planned(killed, killed._replace(stopped_after="ab", **other)) == keys("ab" if is_answered else "abcdef")


ASKS = st.builds(
    lambda *given: Ask(*given),
    st.integers(1, 3),
    st.sampled_from([SLOTS, SLOTS[:4], SLOTS[2:]]),
    st.integers(1, 2),
    st.sampled_from([None, "1/2", "2/2", "1/3"]),
) | st.builds(
    lambda at, selection, **rule: Ask(at, selection, **rule),
    st.integers(1, 3),
    st.sampled_from([SLOTS, SLOTS[2:]]),
    stop=st.sampled_from(["gate", "precision"]),
    limit=st.integers(1, 2),
    stopped_after=st.sampled_from([None, "c", "cd"]),
)


@given(st.lists(ASKS, min_size=1, max_size=4), st.sets(st.sampled_from("abcdef")), st.booleans())
def test_neither_order_nor_repetition_matters(asks, scored, merged):
    found = [status(each, keys(scored), merged) for each in (*itertools.permutations(asks), asks * 2)]
    assert len({(*map(frozenset, each[:3]), *each.missing_shards) for each in found}) == 1
