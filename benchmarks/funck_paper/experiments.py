"""The FUNCK paper's experiments as sweeps. Every member is audited on its test fold.

Nothing is chosen by those figures: the grids are the paper's, and each is reported whole.
"""

from pathlib import Path

import pandas as pd

import funck_tf as funck
from funck_tf.methods import paper_grid

DATA_SETS = {
    "grid": ["adult", "dutch", "credit", "compas"],
    "labels": ["adult", "dutch"],
    "latent": ["adult", "credit"],
}
FOLDS = {"grid": 3, "labels": 1, "latent": 2}
LABEL_COUNTS = [4, 16, 64, 256]
FEW_LABEL_BETAS = [4, 16, 64, 256]

GRIDS = {
    "grid": [{"method": [name], **paper_grid(name)} for name in ("cpfsi", "cpf", "cfb", "ibsi")],
    "latent": [
        {"method": ["cpfsi"], "latent_dim": [2, 16, 32], "alpha": [1, 16, 256], "beta": [16, 256]}
    ],
    "labels": [
        {
            "method": ["cpfsi", "vfae"],
            "labels_per_class": [*LABEL_COUNTS, None],
            "alpha": [1],
            "beta": FEW_LABEL_BETAS,
        },
        {"method": ["cpf"], "alpha": [1]},
    ],
}


def split(name: str, seed: int) -> tuple[funck.Schema, list[pd.DataFrame], str]:
    """The schema, the three parts, and the numeric feature whose error measures fidelity."""
    data = funck.datasets.load(name)
    parts, fidelity_column = list(data.split(seed=seed)), data.fidelity_column
    if fidelity_column is None:
        # Dutch has no number, so the paper adds age, target-encoded on the training rows.
        train, fidelity_column = parts[0], "age_encoded"
        rates = (train[data.target] == data.positive).groupby(train["age"].astype(str)).mean()
        parts = [part.assign(age_encoded=part["age"].astype(str).map(rates)) for part in parts]
    schema = funck.Schema.infer(parts[0], target=data.target, sensitive=data.sensitive)
    return schema, parts, fidelity_column


def run(experiment: str, name: str, seed: int, runs: Path) -> None:
    """Train one experiment on one fold of one data set, or finish doing so."""
    schema, (train, validation, test), fidelity_column = split(name, seed)
    funck.sweep(
        "cpfsi",
        schema,
        train,
        validation_data=validation,
        audit_data=test,
        grid=GRIDS[experiment],
        seed=seed,
        fidelity_column=fidelity_column,
        out=runs / experiment / f"{name}-{seed}",
    )
