import numpy as np
import pytest

from funck_tf.training.search.leaks import Leaks, gaps, leads


def noisy_gaps(rates, sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    predicted = np.random.default_rng(seed).random(len(groups)) < np.take(rates, groups)
    return gaps(np.eye(2)[predicted * 1], groups)


@pytest.mark.parametrize(
    ("rates", "sizes"), [([0.3, 0.35], [3000, 1000]), ([0.3] * 5, [2000, 500, 100, 30, 30])]
)
def test_noise_alone_seldom_fails_an_encoder_within_the_limit(rates, sizes):
    failed = [noisy_gaps(rates, sizes, k).excess(0.05, trained_on=False) > 1 for k in range(300)]
    # The aim is 15%, and 300 trials have a standard error of 2%.
    assert 0 < np.mean(failed) < 0.21


def test_a_rare_groups_real_gap_fails_however_well_the_others_match():
    failed = [
        noisy_gaps([0.3, 0.3, 0.7], [3000, 3000, 40], k).excess(0.05, trained_on=False) > 1
        for k in range(100)
    ]
    assert np.mean(failed) > 0.95


def test_training_rows_must_leave_room_and_validation_rows_get_some():
    at_limit = Leaks(np.array([0.02]), np.array([0.005]))
    assert at_limit.excess(0.02, trained_on=True) > 1 > at_limit.excess(0.02, trained_on=False)
    too_coarse_to_tell = Leaks(np.array([0.03]), np.array([0.05]))
    assert too_coarse_to_tell.excess(0.02, trained_on=True) < 1


def test_standard_errors_match_the_scatter_of_an_attacker_that_guesses():
    codes, rng = np.repeat([0, 1], [300, 40]), np.random.default_rng(0)
    found = [leads(rng.random((340, 2)), codes) for _ in range(400)]
    assert np.std([own.sizes for own in found]) == pytest.approx(found[0].errors[0], rel=0.1)


def test_a_group_of_a_few_rows_is_not_judged():
    assert np.isnan(noisy_gaps([0, 1], [100, 9], 0).largest)
    assert noisy_gaps([0, 1], [100, 10], 0).largest == 1


def test_a_gap_that_many_small_groups_share_shows_when_they_are_taken_together():
    found = [noisy_gaps([0.45, 0.55] * 10, [100] * 20, k) for k in range(100)]
    assert np.mean([own.excess(0.02, trained_on=True) > 1 for own in found]) < 0.9
    assert np.mean([own.overall_excess(0.02) > 1 for own in found]) > 0.95
    assert not found[0].resolves(0.02) and found[0].resolves(0.15)
