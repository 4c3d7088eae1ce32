"""A sweep on a real Ray with two workers, which talks only to 127.0.0.1."""

import os
import signal
import tempfile
import threading
import time

import numpy as np
import pandas as pd
import pytest

import funck_tf as funck
from funck_tf.models.variational import FunckFamily

# Ray reads these as it is imported. The first keeps it on loopback: otherwise it swaps 127.0.0.1
# for the address of the route to a public DNS server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
ray = pytest.importorskip("ray")


@pytest.fixture
def cluster(monkeypatch):
    # With the dashboard and statistics off, Ray still starts the dashboard's process, and that
    # asks cloud metadata addresses which provider it runs on.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
    # pytest's folders are too deep for the name of a socket.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        ray.init(
            address="local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield
        finally:
            ray.shutdown()


@pytest.mark.slow
def test_ray_gives_the_local_results_though_a_worker_is_killed(cluster, synthetic, tmp_path):
    train, validation, _, schema = synthetic
    driver, busy, killed = os.getpid(), tmp_path / "busy", []
    busy.mkdir()

    class Witness(FunckFamily):
        """A bottleneck that notes the process that is training it."""

        own_settings = ("beta",)

        def __init__(self, schema, *, beta, **options):
            super().__init__(schema, 0.0, beta, **options)

        def row_terms(self, step):
            if os.getpid() != driver:
                (busy / str(os.getpid())).touch()
            return super().row_terms(step)

    def kill_the_first_busy_worker():
        deadline = time.monotonic() + 300
        while not killed and time.monotonic() < deadline and ray.is_initialized():
            for note in list(busy.iterdir())[:1]:
                os.kill(int(note.name), signal.SIGKILL)
                killed.append(note.name)
            time.sleep(0.05)

    def sweep(**options):
        options |= {"epochs": 5, "stack_size": 2, "latent_dim": 2, "verbose": False}
        grid = {"beta": [2, 8, 32, 128]}
        return funck.sweep(Witness, schema, train, validation_data=validation, grid=grid, **options)

    threading.Thread(target=kill_the_first_busy_worker, daemon=True).start()
    on_ray, local = sweep(ray=True), sweep()
    assert len(killed) == 1 and len(list(busy.iterdir())) >= 2
    pd.testing.assert_frame_equal(on_ray.table, local.table, rtol=1e-4)
    np.testing.assert_allclose(on_ray.history(3), local.history(3), rtol=1e-5)
