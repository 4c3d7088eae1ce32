"""Real exports that race or are killed. It forks, so TensorFlow is imported only once.

python pushers.py FOLDER
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

import funck_tf as funck
from funck_tf.serving import export, fresh_process, saved_model, session

FORK = multiprocessing.get_context("fork")
# Each stage ends where this function would begin.
STAGES = {
    "writing": (saved_model, "_correct_signature_defs"),
    "validating": (fresh_process, "replay"),
    "blessing": (export, "write_card"),
    "pushing": (Path, "rename"),
    "tidying": (tempfile.TemporaryDirectory, "cleanup"),
}


def push(base, seed=0):
    rows = {"x": [0.5, 1.5, 2.5, 4.0] * 5, "s": ["a", "a", "b", "b"] * 5}
    schema = funck.Schema.infer(rows, sensitive="s", kinds={"x": "numeric"})
    export.export_saved_model(funck.CPF(schema, latent_dim=2, seed=seed), base)


def die_at(stage, base):
    setattr(*STAGES[stage], lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
    push(base)


def race(seed, base, barrier):
    rename = Path.rename

    def rename_together(draft, version):
        if version.name == "1":
            barrier.wait(timeout=300)
        return rename(draft, version)

    Path.rename = rename_together
    push(base, seed)


def run_together(target, *jobs):
    processes = [FORK.Process(target=target, args=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


if __name__ == "__main__":
    fresh_process.head_start = contextlib.nullcontext
    fresh_process.replay = lambda folders, n: [session.replay(folders[0], n)]
    root, barrier = Path(sys.argv[1]), FORK.Barrier(2)
    for stage in STAGES:
        assert run_together(die_at, (stage, root / stage)) == [-signal.SIGKILL], stage
    assert run_together(race, (1, root / "race", barrier), (2, root / "race", barrier)) == [0, 0]
