"""`funck train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from funck_tf.cli import console, inputs, problem, settings
from funck_tf.cli.problem import Problem
from funck_tf.errors import FunckError
from funck_tf.options import LEARNING_RATE
from funck_tf.outputs import refuse_existing, staged

if TYPE_CHECKING:
    from funck_tf.evaluation import Report
    from funck_tf.models import InvariantModel


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_output_options(
        parser, "DIR", "gets model.keras, report.html, report.json, schema.json and serving/1/"
    )
    settings.add_protocol_option(parser)
    settings.add_arguments(parser, several=False)
    problem.add_arguments(parser)


def run(arguments: Namespace) -> None:
    method, given = arguments.method or "cpfsi", settings.given(arguments)
    settings.check(method, given)
    refuse_existing(arguments.out, overwrite=arguments.overwrite)
    _refuse_to_drop_versions(arguments.out / "serving")
    task = problem.load(arguments)
    settings.check_target(method, given, task.schema)
    console.tell(f"{task.schema}\n")
    console.tell(
        f"Rows: {len(task.train):,} to train on, {len(task.validation):,} to validate on, "
        f"{len(task.test):,} kept back for the audit."
    )
    # Staged before training, so that a folder that can't be written fails at once.
    with staged(arguments.out, overwrite=arguments.overwrite) as folder:
        folder.mkdir()
        model, notes = _train(method, given, task, arguments)
        report = _audit(model, task, arguments).annotate(notes=notes)
        _write(folder, model, report, task)
    print(f"\n{report.summary()}\n")
    print(f"Report:     {arguments.out / 'report.html'}")
    print(f"Model:      {arguments.out / 'model.keras'}")
    print(f"SavedModel: {arguments.out / 'serving' / '1'}")


def _refuse_to_drop_versions(serving: Path) -> None:
    if any(version.name != "1" for version in serving.glob("[0-9]*")):
        raise FunckError(
            f"{serving} holds versions that were pushed after training, and --overwrite would "
            "delete them. Train into a new folder, then push with `funck export`."
        )


def _train(
    method: str, given: dict[str, Any], task: Problem, arguments: Namespace
) -> tuple["InvariantModel", list[str]]:
    from funck_tf.methods import method_class
    from funck_tf.training.budget import within_label_budget
    from funck_tf.training.schedule import train

    learning_rate = given.pop("learning_rate", LEARNING_RATE)
    labels = given.pop("labels_per_class", None)
    model = method_class(method)(task.schema, seed=arguments.seed, **given)
    training, validation = within_label_budget(model, task.train, task.validation, labels)
    with console.epoch_bar(arguments.epochs) as bar:
        train(
            model,
            training,
            validation_data=validation,
            epochs=arguments.epochs,
            learning_rate=learning_rate,
            batch_size=arguments.batch_size,
            callbacks=[bar],
            verbose=0,
        )
    budget = (
        f"Training and validation together saw at most {labels} labels of each class. "
        "The audit's probes use all the labels of the audited rows."
    )
    return model, [budget] if labels else []


def _audit(model: "InvariantModel", task: Problem, arguments: Namespace) -> "Report":
    from funck_tf.evaluation import audit

    console.tell("Auditing...")
    report = audit(
        model,
        task.test,
        protocol=arguments.protocol,
        fidelity_column=task.fidelity_column,
        seed=arguments.seed,
    )
    return problem.credited(report, task.source, task.known)


def _write(folder: Path, model: "InvariantModel", report: "Report", task: Problem) -> None:
    from funck_tf.serving.export import export_saved_model

    console.tell("Exporting...")
    model.save(folder / "model.keras")
    model.schema.save(folder / "schema.json")
    report.save(folder / "report.json")
    report.save(folder / "report.html")
    export_saved_model(model, folder / "serving", report=report, training_data=task.train)
