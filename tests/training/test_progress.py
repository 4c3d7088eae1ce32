import io

from funck_tf.training.progress import ProgressBar


def test_the_time_left_follows_the_pace_after_compiling():
    now = [0.0]
    with ProgressBar("Training", 100, file=io.StringIO()) as bar:
        bar._time, bar.start_t = lambda: now[0], 0.0
        lines = []
        for seconds in [160, *[1] * 9]:
            now[0] += seconds
            bar.update()
            lines.append(str(bar))
    assert not any("left" in line for line in lines[:5])
    assert lines[-1].endswith("02:49 gone, 01:30 left")
