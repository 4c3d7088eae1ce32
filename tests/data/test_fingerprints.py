import numpy as np
import pytest
from scipy import sparse

from funck_tf.data.fingerprints import Fingerprints, overlap_of, row_hashes

# Stored models depend on these.
PINNED = [14883651208530341057, 17178523086657093255]


def hashes(rows, kinds, seed):
    """Rows of `kinds` contents, of which some are far commoner than others."""
    contents = (np.random.default_rng(seed).random(rows) ** 3 * kinds).astype(np.int64)
    numbers, codes = np.divmod(contents, 1_000)
    return row_hashes(numbers[:, None].astype(np.float32), codes[:, None].astype(np.int32))


def test_hashes_are_pinned_and_forgive_rounding_and_storage():
    numbers, codes = (
        np.array([[0, 1.25], [np.nan, -0.0]], np.float32),
        np.array([[3], [-1]], np.int32),
    )
    assert row_hashes(numbers, codes).tolist() == PINNED
    assert row_hashes(sparse.csr_array(numbers + 1e-6), codes).tolist() == PINNED
    assert not set(row_hashes(numbers[:, ::-1], codes)) & set(PINNED)


def test_they_are_stored_in_under_two_bytes_a_row_and_match_some_made_up_rows():
    own = Fingerprints.of(hashes(30_000, 10**10, 0))
    assert len(own.packed) < 2.2 * 30_000 and Fingerprints.unpacked(own.packed).equals(own)
    made_up = np.random.default_rng(0).integers(2**64, size=10**6, dtype=np.uint64)
    assert 100 < own.matches(made_up).sum() < 300


@pytest.mark.parametrize("kinds", [10**10, 100_000, 3_000, 12])
def test_equal_rows_from_other_people_are_no_overlap_and_the_table_itself_is(kinds):
    seen = hashes(5_000, kinds, 0)
    memory = [Fingerprints.of(seen)]
    assert not any(
        overlap_of(memory, hashes(rows, kinds, rows)) for rows in (30, 1_000, 4_999, 40_000)
    )
    assert overlap_of(memory, seen[::-1]).seen_count == 5_000


@pytest.mark.parametrize(("kinds", "error"), [(10**10, 10), (100_000, 100)])
def test_the_number_of_seen_rows_is_estimated_beside_chance(kinds, error):
    seen = hashes(5_000, kinds, 0)
    mixed = np.concatenate([seen[:600], hashes(1_400, kinds, 1)])
    assert overlap_of([Fingerprints.of(seen)], mixed).seen_count == pytest.approx(600, abs=error)
