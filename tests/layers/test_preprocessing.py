import numpy as np
import pandas as pd
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import funck_tf as funck
from funck_tf.data.spelling import category_key
from funck_tf.layers.distributions import CategoricalColumns, tfd
from funck_tf.layers.lookup import CategoryLookup
from funck_tf.layers.preprocessing import feature_matrix, feature_slices, original_units


def test_features_are_standardised_flagged_clipped_and_one_hot():
    train = pd.DataFrame({"c": list("abab"), "x": [1.5, 3.5, np.nan, 2.5], "s": [0, 0, 1, 1]})
    schema = funck.Schema.infer(train, sensitive="s")
    new = pd.DataFrame({"c": [" B", "a", "z", None], "x": [3.5, np.nan, np.inf, 2.5]})
    expected = [[0, 1, 1.5**0.5, 0], [1, 0, 0, 1], [0, 0, 10, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(feature_matrix(schema, new), expected, atol=1e-6)
    assert feature_slices(schema) == {"c": slice(0, 2), "x": slice(2, 4)}


def test_a_heavy_tail_and_a_large_offset_come_back_in_their_own_units():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"tail": rng.lognormal(0, 4, 500), "time": 2e9 + rng.normal(size=500)})
    schema = funck.Schema.infer(frame.assign(s=np.arange(500) % 2), sensitive="s")
    matrix = feature_matrix(schema, frame).astype(float)
    assert schema.features[0].tail is not None
    np.testing.assert_allclose(matrix.std(axis=0), 1, rtol=1e-3)
    for column, cells in zip(schema.features, matrix.T, strict=True):
        restored = original_units(column, cells)
        np.testing.assert_allclose(
            restored, frame[column.name], rtol=0, atol=frame[column.name].std() * 1e-3
        )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("aZÉßİΣς01.- :", min_size=1, max_size=5).filter(str.strip))
def test_the_graph_spells_a_category_as_python_does(text):
    assert CategoryLookup([[text]])([tf.constant([text, category_key(text)])]).numpy().tolist() == [
        [0],
        [0],
    ]


def test_categories_may_arrive_as_numbers_and_a_capped_column_has_an_other_slot():
    lookup = CategoryLookup([["1", "2.5", "1234567"], ["7"]], [False, True])
    codes = lookup([tf.constant([1.0, 2.5, 1234567.0, np.nan]), tf.constant(["7.0", "8", "", "7"])])
    assert codes.numpy().tolist() == [[0, 0], [1, 1], [2, -1], [-1, 0]]


def test_categorical_columns_equal_one_categorical_a_column():
    logits = np.random.default_rng(0).normal(0, 15, (3, 5)).astype(np.float32)
    codes = np.array([[0, 2], [1, 0], [-1, 1]], np.int32)
    first, second = tfd.Categorical(logits[:, :2]), tfd.Categorical(logits[:, 2:])
    expected = first.log_prob(codes[:, 0].clip(0)) * [1, 1, 0] + second.log_prob(codes[:, 1])
    joint = CategoricalColumns(tf.constant(logits), [2, 3])
    np.testing.assert_allclose(joint.log_prob(codes), expected, atol=1e-4)
    np.testing.assert_array_equal(joint.mode(), np.stack([first.mode(), second.mode()], axis=1))
