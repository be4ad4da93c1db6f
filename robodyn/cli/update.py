"""`robodyn update`: a model learns from more logs."""

import json

import click

from robodyn.cli.log_options import Reader, log_options, protect_inputs
from robodyn.cli.model_options import device_option, json_option, require_writable


@click.command()
@click.argument("model_file", metavar="MODEL", type=click.Path())
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False),
    help="The model file to write; it may be MODEL.",
)
@click.option(
    "--half-life",
    type=click.FloatRange(1),
    metavar="ROWS",
    help="Forget: a row's weight halves with every so many later rows.",
)
@click.option("--payload", is_flag=True, help="The robot carries another load than in the earlier logs.")
@device_option
@json_option
@log_options
def update(
    model_file: str,
    logs: tuple[str, ...],
    output: str,
    half_life: float | None,
    payload: bool,
    device: str,
    as_json: bool,
    read: Reader,
) -> None:
    """Let MODEL's last layers learn from LOGS too, in their order. Its calibration stays as it is."""
    import robodyn
    from robodyn.files import refuse_other_kind

    protect_inputs(output, logs)
    refuse_other_kind(output, "model")
    require_writable(output)
    model, rows = robodyn.load(model_file, device=device), 0
    for log in read.stream(*logs):
        model.update(log, half_life=half_life, payload=payload and not rows)
        rows += len(log)
    model.save(output)
    click.echo(
        json.dumps({"output": output, "rows": rows})
        if as_json
        else f"Learned from {rows:,} rows. Wrote {output}"
    )
