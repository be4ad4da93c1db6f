"""`robodyn predict`: efforts and their error bars for a recorded or planned motion."""

import json
import sys

import click

from robodyn import defaults
from robodyn.cli.forward_options import open_model_or_twin
from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import PROBABILITY, device_option, json_option, logs_argument, model_argument
from robodyn.cli.outputs import check_output, force_option, output_option


@click.command()
@model_argument
@logs_argument
@output_option("A .csv or .h5 file; printed if unset.", required=False)
@click.option(
    "--level",
    type=PROBABILITY,
    default=defaults.INTERVAL_LEVEL,
    help="The probability that the value lies between the columns low and high.",
)
@device_option
@force_option
@json_option
@log_options
def predict(
    model_file: str,
    logs: tuple[str, ...],
    output: str | None,
    level: float,
    device: str,
    force: bool,
    as_json: bool,
    read: Reader,
) -> None:
    """Predict every joint's effort along LOGS, which need no efforts of their own.

    A twin predicts the positions under the targets. A log without targets has its positions as such.
    """
    import numpy as np

    import robodyn
    from robodyn.models.inverse import InverseDynamics, prepared_for
    from robodyn.report.row_table import prediction_table

    check_output(output, "prediction")
    model = open_model_or_twin(model_file, device)
    if isinstance(model, InverseDynamics):
        prepared = prepared_for(model, read(*logs))
        log = prepared.log
        table = prediction_table(log, prepared.rows, model.predict(log.q, log.qd, log.qdd), level)
    else:
        replay = robodyn.replay(model, read(*logs))
        log = replay.log
        table = prediction_table(log, np.arange(len(log)), replay.prediction, level, of="q")
    if output is not None:
        table.save(output, force)
        result = {"output": output, "rows": len(log)} | table.description
        click.echo(json.dumps(result) if as_json else f"Wrote {output} ({len(log):,} rows)")
    elif as_json:
        click.echo(json.dumps(table.as_dict()))
    else:
        table.write_csv(sys.stdout)
