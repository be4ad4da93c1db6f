"""`robodyn update`: a model learns from more logs."""

import json
import warnings
from pathlib import Path

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import device_option, json_option, logs_argument, model_argument
from robodyn.cli.outputs import check_output, force_option, output_option
from robodyn.errors import InputError


@click.command()
@model_argument
@logs_argument
@output_option("The model file to write; it may be MODEL.")
@click.option(
    "--half-life",
    type=click.FloatRange(1),
    metavar="ROWS",
    help="Forget old data: a row's weight halves after this many later rows.",
)
@click.option("--payload", is_flag=True, help="The robot carries another load than in the earlier logs.")
@device_option
@force_option
@json_option
@log_options
def update(
    model_file: str,
    logs: tuple[str, ...],
    output: str,
    half_life: float | None,
    payload: bool,
    device: str,
    force: bool,
    as_json: bool,
    read: Reader,
) -> None:
    """Update MODEL with LOGS, in the order given, without a new fit. Its calibration stays as it is."""
    import robodyn

    check_output(output, "model", may_be=model_file)
    model = robodyn.load(model_file, device=device)
    rows = 0
    squares = {"before": 0.0, "after": 0.0}
    replaces = Path(output).exists() and Path(output).samefile(model_file)
    for log in [read(*logs)] if payload else read.stream(*logs):
        with warnings.catch_warnings():
            if payload:
                warnings.filterwarnings("ignore", "the model does not explain")  # a new load, not yet
            before = model.evaluate(log)
        if before.coverage < 0.5 and replaces and not (payload or half_life):
            raise InputError(
                f"the intervals of {model_file} hold only {before.coverage:.0%} of these efforts, so it was "
                "not replaced. If the robot has changed, pass --payload or --half-life, or choose another -o"
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            after = model.update(log, half_life=half_life, payload=payload).evaluate(log)
        rows += len(log)
        squares["before"] += len(log) * before.rmse**2
        squares["after"] += len(log) * after.rmse**2
    model.save(output, overwrite=force)
    rmse = {when: (total / rows) ** 0.5 for when, total in squares.items()}
    text = f"Learned from {rows:,} rows. Their RMSE was {rmse['before']:.3g}, and is {rmse['after']:.3g}."
    result = {"output": output, "rows": rows, "rmse": rmse}
    click.echo(json.dumps(result) if as_json else f"{text}\nWrote {output}")
