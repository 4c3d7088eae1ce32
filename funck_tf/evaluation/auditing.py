"""Measure what a representation keeps, what it gives away and what it costs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.errors import FunckError, FunckWarning, check_choice
from funck_tf.evaluation.fidelity import choose_fidelity_column
from funck_tf.evaluation.measurements import Key, Results, run_probes
from funck_tf.evaluation.probe_models import PROTOCOLS, Protocol
from funck_tf.evaluation.probes import check_rows
from funck_tf.evaluation.proxies import find_proxies
from funck_tf.evaluation.report.contents import Subject
from funck_tf.evaluation.report.report import Report
from funck_tf.evaluation.sample import FEWEST_ROWS, Sample, read_sample
from funck_tf.evaluation.tabulation import figure_table, group_table
from funck_tf.model_file import latent_space
from funck_tf.options import whole_number


def audit(
    model: Any,
    data: Any,
    *,
    schema: Schema | None = None,
    protocol: Protocol = "quick",
    mean: bool = False,
    held_out: bool = True,
    fidelity_column: str | None = None,
    max_rows: int | None = 30_000,
    seed: int = 0,
) -> Report:
    """Audit a trained model, or embeddings made by any other tool, on the rows of `data`.

    Args:
        model: a trained model, or an array with one embedding for each row of `data`, in order.
        data: the raw columns, with the sensitive ones and, if there is one, the target.
        schema: the roles of the columns. Only embeddings need it; a model has its own.
        protocol: "quick" uses small forests, and "paper" the FUNCK paper's 100 trees.
        mean: judge the encoder's mean, not a draw. The other is shown beside it either way.
        held_out: whether training and model selection never saw these rows. If they did, pass
            False: the certificate wouldn't hold, so it is left out.
        fidelity_column: the numeric column whose reconstruction error is reported. The default
            is the first.
        max_rows: a longer table is sampled, and the report says so. None uses every row.
        seed: fixes the draw, the folds and the probes.
    """
    # TensorFlow loads here, so that reading and showing a report don't need it.
    from funck_tf.layers.preprocessing import feature_matrix, feature_slices

    check_choice("protocol", protocol, PROTOCOLS)
    seed = whole_number("seed", seed, least=0) % 2**32  # scikit-learn takes no larger one
    if max_rows is not None:
        whole_number("max_rows", max_rows, least=FEWEST_ROWS)
    is_model = hasattr(model, "encode") and hasattr(model, "schema")
    if is_model == (schema is not None):
        raise FunckError(
            "Pass either a trained model, which has its own schema, or an array of embeddings "
            "with schema=Schema.infer(data, target=..., sensitive=...)."
        )
    schema = model.schema if schema is None else schema
    table = schema.table(data)
    sample = read_sample(schema, table, max_rows=max_rows, seed=seed)
    x, slices = feature_matrix(schema, sample.table), feature_slices(schema)
    fidelity, column = choose_fidelity_column(schema, sample.table, fidelity_column), None
    if fidelity:
        missing = np.isnan(fidelity.read(sample.table))
        column = np.where(missing, np.nan, x[:, slices[fidelity.name].start])

    results: Results = {}
    certificate = None
    with warnings.catch_warnings():
        # The report's notes say what became of rows with an unknown group.
        warnings.simplefilter("ignore", FunckWarning)
        if is_model:
            posterior = model.posterior(sample.table)
            encoded = model.release.views(posterior, seed)
            if mean and "mean" in encoded:
                encoded = {"mean": encoded["mean"]} | encoded
        else:
            encoded = {"embedding": _as_matrix(model, table)[sample.positions]}
        released = next(iter(encoded))
        check_rows(encoded[released], sample.s)
        if is_model:
            results = _own_predictor(model, sample, released, seed)
        if is_model and held_out and released == model.release.name:
            labels = sample.task.labels if sample.task else None
            certificate = model.release.certify(posterior, sample.s, labels=labels, seed=seed)
    results = (
        run_probes({**encoded, "raw": x}, sample, column, protocol=protocol, seed=seed) | results
    )

    target = schema.target if sample.task else None
    rebuilt = results[Key(released, "features", "linear")].predicted
    subject = Subject(
        model=model.describe() if is_model else None,
        released=released,
        rows=len(table),
        held_out=held_out,
        sensitive=list(schema.sensitive.names),
        groups=sample.group_names,
        target=target.name if target else None,
        classes=list(target.categories) if target else [],
        positive=target.categories[target.positive] if target else None,
        fidelity_column=fidelity.name if fidelity else None,
        protocol=protocol,
        seed=seed,
        latent_space=latent_space(model) if is_model else None,
    )
    return Report(
        subject=subject,
        table=figure_table(results),
        groups=group_table(results, sample.s, sample.group_names, target.positive if target else 0),
        proxies=find_proxies(x, rebuilt, slices, sample.s, seed=seed),
        certificate=certificate,
        notes=tuple(sample.notes),
    )


def _as_matrix(embeddings: Any, table: Table) -> np.ndarray:
    if isinstance(embeddings, pd.DataFrame) and len(embeddings) == len(table):
        index = embeddings.index
        if not index.equals(table.index) and not index.equals(pd.RangeIndex(len(index))):
            raise FunckError(
                "The embeddings and the data have different indexes, so their rows may not match. "
                "Align them, or pass embeddings.to_numpy() to match rows by position."
            )
    try:
        z = np.asarray(embeddings, np.float64)
    except (TypeError, ValueError) as error:
        raise FunckError(f"Embeddings must be a dense array of numbers: {error}") from error
    z = z.reshape(-1, 1) if z.ndim < 2 else z
    check_rows(z, np.arange(len(table)))
    return z


def _own_predictor(model: Any, sample: Sample, released: str, seed: int) -> Results:
    """The FUNCK paper's Algorithm 2: the model's predictor under each intervention on s."""
    if model.predictor is None or sample.task is None:
        return {}
    interventions = {"predictor": "half"}
    if model.predictor_sees_sensitive:
        interventions = {f"predictor_{name}": name for name in ("half", "observed", "flip")}
    results: Results = {}
    for probe, name in interventions.items():
        found = model.predict_proba(
            sample.table, sensitive=name, seed=seed, mean=released == "mean"
        )
        results[Key(released, "target", probe)] = sample.task.score(found)
    return results
