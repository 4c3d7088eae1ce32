import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from funck_tf.data.batches import Batch, BatchPlan


def plan_of(labelled, unlabelled, batch_size, seed=0):
    """Each row's only feature is its own position."""
    rows = labelled + unlabelled
    labels, ones = np.repeat([0, -1], [labelled, unlabelled]), np.ones(rows)
    numbers, codes = np.arange(rows)[:, None], np.zeros((rows, 0))
    return BatchPlan(Batch(numbers, codes, ones, labels, ones, ones, ones), batch_size, seed)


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
