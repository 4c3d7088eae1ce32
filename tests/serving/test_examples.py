import numpy as np
import pytest
import tensorflow as tf

from funck_tf.serving.examples import ExampleParser
from funck_tf.serving.request import Input

NAN = np.nan
INPUTS = [
    Input("n", "float32"),
    Input("t", "float64"),
    Input("c", "string"),
    Input("w", "float32", 2),
]


def example(**cells):
    message = tf.train.Example()
    for name, values in cells.items():
        feature = message.features.feature[name]
        for value in values:
            kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(value)]
            getattr(feature, kind).value.append(value)
    return message.SerializeToString(deterministic=True)


def parse(*rows):
    parsed, unread = ExampleParser(INPUTS)(tf.constant(rows, tf.string))
    assert not unread.numpy().any()
    return {name: cells.numpy().tolist() for name, cells in parsed.items()}


def test_any_feature_type_will_do_in_any_row():
    found = parse(
        example(n=[3], t=[2**40 + 1], c=[7], w=[1, 2], other=[b"a", b"b", b"c"]),
        example(n=[1.5], t=[0.25], c=[7.0], w=[0.5, 2.0]),
        example(n=[b"2.5"], t=[b"1700000000.125"], c=["é".encode()], w=[b"1", b"2"]),
    )
    assert found == {
        "n": [3, 1.5, 2.5],
        "t": [2**40 + 1, 0.25, 1700000000.125],
        "c": [b"7", b"7", "é".encode()],
        "w": [[1, 2], [0.5, 2], [1, 2]],
    }


@pytest.mark.parametrize("row", [b"", example(other=[1]), example(n=[], t=[b""], c=[NAN], w=[])])
def test_an_absent_or_empty_feature_is_missing(row):
    np.testing.assert_equal(parse(row), {"n": [NAN], "t": [NAN], "c": [b""], "w": [[NAN, NAN]]})


def test_text_that_is_no_number_is_marked_in_its_own_cell():
    rows = [
        example(n=[b"1,5"], t=[b" N/A"]),
        example(t=[b"x"], w=[b"1", b"2"]),
        example(w=[b"1", b"a"]),
    ]
    parsed, unread = ExampleParser(INPUTS)(tf.constant(rows))
    assert unread.numpy().T.tolist() == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    assert np.isnan([parsed["n"], parsed["t"]]).all()


def test_a_context_merges_with_its_example():
    found = parse(example(n=[1], c=[b"shared"]) + example(n=[2]), example(n=[5]))
    assert (found["n"], found["c"]) == ([2, 5], [b"shared", b""])


@pytest.mark.parametrize("row", [example(n=[1, 2]), example(w=[1.0]), example(w=[1, 2, 3])])
def test_a_feature_of_the_wrong_length_is_an_error(row):
    with pytest.raises(tf.errors.InvalidArgumentError, match="must hold"):
        parse(row)
