"""Export a model as the next version under a TF Serving base path."""

import warnings
from pathlib import Path

from funck_tf.errors import FunckWarning
from funck_tf.evaluation import Report
from funck_tf.models.base import InvariantModel
from funck_tf.outputs import StrPath
from funck_tf.serving import versions
from funck_tf.serving.inputs import read_feeds, served_inputs
from funck_tf.serving.manifest import REPORT_FILE, SCHEMA_FILE, Manifest, latent_space
from funck_tf.serving.saved_model import write_saved_model
from funck_tf.serving.signatures import ServedEncoder
from funck_tf.serving.validation import validate
from funck_tf.serving.warmup import made_up_rows, write_warmup


def export_saved_model(
    model: InvariantModel,
    base_dir: StrPath,
    *,
    report: Report | None = None,
    posterior: bool = False,
    id_column: str | None = None,
    key: str | bytes | None = None,
) -> Path:
    """Write, validate and push the next version, and return its folder."""
    base = versions.base_path(base_dir)
    inputs = served_inputs(model, id_column)
    encoder = ServedEncoder(model, inputs, id_column=id_column, key=key)
    signatures = encoder.signatures(posterior=posterior)
    with versions.staged_version(base) as draft, warnings.catch_warnings():
        warnings.simplefilter("ignore", FunckWarning)
        write_saved_model(draft, signatures, encoder.resources)
        rows = made_up_rows(model.schema, inputs)
        write_warmup(draft, signatures, read_feeds(model.schema, inputs, rows))
        Manifest(
            model=model.describe(),
            signatures=tuple(signatures),
            inputs=inputs,
            id_column=id_column,
            latent_space=latent_space(model),
        ).save(draft)
        model.schema.save(draft / SCHEMA_FILE)
        if report:
            report.save(draft / REPORT_FILE)
        validate(draft, model, rows, signatures, id_column=id_column, key=key)
        while not (version := versions.push(draft, base, after=versions.latest_version(base))):
            pass
    return version
