"""`funck audit`."""

from argparse import ArgumentParser, Namespace

from funck_tf.cli import settings, sources, splitting
from funck_tf.model_file import load_model, stored_schema
from funck_tf.outputs import refuse_existing, staged


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=sources.MODEL_HELP)
    parser.add_argument(
        "data",
        metavar="DATA",
        help=f"{sources.DATA_HELP} (of the training table, only its test rows)",
    )
    sources.add_output_options(parser, "DIR", "gets report.html and report.json")
    settings.add_protocol_option(parser)
    parser.add_argument("--mean", action="store_true", help="judge the mean, not a draw")
    parser.add_argument(
        "--seen-in-training",
        action="store_true",
        help="training or selection saw these rows, so give no certificate",
    )
    parser.add_argument("--seed", metavar="N", type=sources.seed, default=0, help="fixes the draw")
    sources.add_reading_options(parser)


def run(arguments: Namespace) -> None:
    refuse_existing(arguments.out, overwrite=arguments.overwrite)
    model_file = sources.model_file(arguments.model)
    schema = stored_schema(model_file)
    frame, known = sources.open_data(arguments, arguments.data)
    splitting.check_cells(schema, frame)

    from funck_tf.evaluation.auditing import audit

    model = load_model(model_file)
    if not arguments.seen_in_training:
        frame = splitting.unseen_rows(model, frame, arguments.data, known)
    report = audit(
        model,
        frame,
        protocol=arguments.protocol,
        mean=arguments.mean,
        held_out=not arguments.seen_in_training,
        fidelity_column=splitting.fidelity_column(known, schema),
        seed=arguments.seed,
    )
    report = splitting.credited(report, arguments.data, known)
    with staged(arguments.out, overwrite=arguments.overwrite) as folder:
        report.save(folder / "report.json")
        report.save(folder / "report.html")
    print(f"{report.summary()}\n\nReport: {arguments.out / 'report.html'}")
