"""MirroredStrategy needs its logical devices before TensorFlow starts, so it gets a process."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import json
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import keras
import numpy as np
import funck_tf as funck

rng = np.random.default_rng(0)
x = rng.normal(size=301).astype("float32")
# The unlabelled rows come first in each batch, so the replicas get unequal shares of them.
y = np.where(np.arange(301) % 100 < 60, "", np.where(x > 0, "hi", "lo"))
columns = {"x": x, "s": rng.choice(["a", "b"], 301), "y": y}
schema = funck.Schema.infer(columns, target="y", sensitive="s")
stream = tf.data.Dataset.from_tensor_slices(columns).batch(100)

results = []
for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])):
    with strategy.scope():
        model = funck.CPFSI(schema, latent_dim=2, hidden_units=(4,))
        # Without noise, the two runs differ only in how rows are shared out.
        model.encoder.head.bias.assign([0, 0, -50, -50])
        model.compile(keras.optimizers.SGD(0.002))
    history = model.fit(stream, validation_data=stream, epochs=3, verbose=0).history
    weights = np.concatenate([v.numpy().ravel() for v in model.trainable_variables]).tolist()
    steps = int(model.steps_taken.numpy())
    results.append([strategy.num_replicas_in_sync, steps, weights, history])
print(json.dumps(results))
"""


@pytest.mark.slow
def test_two_replicas_train_a_stream_as_one_does():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    alone, mirrored = json.loads(done.stdout)
    assert (alone[:2], mirrored[:2]) == ([1, 12], [2, 12])
    assert mirrored[2] == pytest.approx(alone[2], abs=1e-3)
    for name in ("loss", "val_loss", "reconstruction", "accuracy"):
        assert mirrored[3][name] == pytest.approx(alone[3][name], rel=1e-3)
