import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from funck_tf.data.batches import Batch, BatchPlan
from funck_tf.data.sensitive import Strata


def plan_of(labelled, unlabelled, batch_size, seed=0):
    """Each row's only feature is its own position."""
    rows = labelled + unlabelled
    labels, ones = np.repeat([0, -1], [labelled, unlabelled]), np.ones(rows)
    numbers, codes = np.arange(rows)[:, None], np.zeros((rows, 0))
    return BatchPlan(Batch(numbers, codes, ones, labels, ones, ones, ones, ones), batch_size, seed)


def order(plan, epoch):
    return [int(row) for b in plan.batches(epoch) for row in b.numbers[b.first_visit > 0, 0]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 40), st.integers(1, 40), st.integers(1, 16), st.integers(1, 5))
def test_an_epoch_visits_every_row_in_runs_of_one_shape(labelled, unlabelled, size, most_steps):
    plan = plan_of(labelled, unlabelled, size)
    assert sorted(order(plan, 0)) == list(range(labelled + unlabelled))
    runs = list(plan.runs(0, most_steps))
    assert len({run.label.shape for run, _ in runs}) == 1
    in_runs = np.concatenate([run.numbers[:count] for run, count in runs])
    np.testing.assert_array_equal(in_runs, [batch.numbers for batch in plan.batches(0)])


def test_every_epoch_and_seed_has_its_own_order():
    plan = plan_of(50, 0, 8)
    assert order(plan, 0) == order(plan_of(50, 0, 8), 0)
    assert order(plan, 0) != order(plan, 7) != order(plan_of(50, 0, 8, seed=1), 7)
    assert order(plan_of(50, 0, 8, seed=None), 7) == list(range(50))


def test_a_few_labelled_rows_join_every_step():
    batches = list(plan_of(3, 20, 8).batches(0))
    assert [sorted(b.numbers[b.label == 0, 0]) for b in batches] == [[0, 1, 2]] * 3
    assert [b.present[b.label == -1].sum() for b in batches] == [8, 8, 4]


STRATA = {"parity": Strata((0, 0, 0), 2), "equalized_odds": Strata((0, 1, -1), 2)}


def rare_plan(rare_rows, compared_for):
    """1,000 rows in batches of 100, of which the first few are a rare group, or a rare class."""
    rare, ones = np.arange(1000) < rare_rows, np.ones(1000)
    by_class = compared_for == "equalized_odds"
    groups, labels = (np.arange(1000) % 2, rare) if by_class else (rare, np.zeros(1000))
    rows = Batch(
        np.arange(1000)[:, None], np.zeros((1000, 0)), groups, labels, ones, ones, ones, ones
    )
    return BatchPlan(
        rows._replace(group=groups * 1, label=labels.astype(int)), 100, 0, STRATA.get(compared_for)
    )


@pytest.mark.parametrize(("compared_for", "rare_rows"), [("parity", 5), ("equalized_odds", 8)])
def test_every_step_holds_a_rare_cell_once_a_row_and_only_for_the_penalties(
    compared_for, rare_rows
):
    plan = rare_plan(rare_rows, compared_for)
    for batch in plan.batches(0):
        compared = batch.numbers[batch.weight > 0, 0].tolist()
        assert len(set(compared)) == len(compared)
        assert set(range(rare_rows)) <= set(compared)
        assert batch.present.sum() == 100
    assert sorted(order(plan, 0)) == list(range(1000))


@pytest.mark.parametrize(("compared_for", "rare_rows"), [(None, 5), ("parity", 200)])
def test_nothing_is_added_without_a_penalty_or_a_rare_group(compared_for, rare_rows):
    assert {len(b.label) for b in rare_plan(rare_rows, compared_for).batches(0)} == {100}


def test_padding_has_no_weight():
    assert [b.weight.sum() for b in plan_of(20, 0, 8).batches(0)] == [8, 8, 4]
