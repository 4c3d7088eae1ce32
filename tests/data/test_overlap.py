import pytest

from funck_tf.data.overlap import one_ahead


def test_items_come_in_order_and_then_their_error_with_at_most_one_waiting():
    made = []

    def items():
        for number in range(3):
            made.append(number)
            yield number
        raise KeyError("cut short")

    seen = []
    with pytest.raises(KeyError, match="cut short"):
        for number in one_ahead(items()):
            seen.append(number)
            assert len(made) <= number + 2
    assert seen == [0, 1, 2]
