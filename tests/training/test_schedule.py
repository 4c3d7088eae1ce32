import numpy as np
import pytest

import funck_tf as funck
from funck_tf.training.schedule import Progress


def test_the_rate_is_cut_after_ten_epochs_and_training_stops_after_twenty():
    progress = Progress(1.0)
    assert [progress.observe(loss) for loss in (5, 6, 4, 3.99999)] == [True, False, True, False]
    seen = []
    for _ in range(19):
        progress.observe(4)
        seen.append((progress.learning_rate, progress.should_stop))
    assert seen == [(1.0, False)] * 8 + [(0.1, False)] * 10 + [(0.1, True)]


def test_train_stops_early_and_restores_the_best_epoch(synthetic):
    train, validation, _, schema = synthetic
    model = funck.CFB(schema, beta=1000, latent_dim=2)
    history = funck.train(
        model, train.head(60), validation_data=validation, learning_rate=0.02, verbose=0
    ).history
    best = int(np.argmin(history["val_loss"]))
    assert len(history["val_loss"]) == best + 21 < 200
    assert history["learning_rate"][best + 10 : best + 12] == pytest.approx([0.02, 0.002])
    assert model.evaluate(validation, verbose=0)[0] == pytest.approx(history["val_loss"][best])
