"""`robodyn evaluate`: how well a model predicts a log."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from robodyn.cli.log_options import Reader, log_options, protect_inputs
from robodyn.cli.model_options import device_option, json_option, report_option, subject_of

PLOTTED_ROWS = 2000


@click.command()
@click.argument("model_file", metavar="MODEL", type=click.Path())
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option(
    "--plot", type=click.Path(dir_okay=False), help=f"Draw the first {PLOTTED_ROWS} rows: .png, .pdf or .svg."
)
@report_option
@device_option
@json_option
@log_options
def evaluate(
    model_file: str,
    logs: tuple[str, ...],
    plot: str | None,
    report: str | None,
    device: str,
    as_json: bool,
    read: Reader,
) -> None:
    """Score MODEL on LOGS, per joint. Use logs that it was not fitted on."""
    import robodyn

    for written in (plot, report):
        protect_inputs(written, [model_file, *logs])
    model = robodyn.load(model_file, device=device)
    log = model.prepare(read(*logs))
    metrics = model.evaluate(log)
    if plot is not None:
        from robodyn.report.torque_plot import plot_torques

        shown = log.select(slice(PLOTTED_ROWS))
        title = f"{Path(model_file).name} on the first {len(shown):,} rows of {Path(logs[0]).name}"
        plot_torques(plot, shown, model.predict(shown.q, shown.qd, shown.qdd), title)
    if report is not None:
        from robodyn.report.reports import write_evaluation_report

        write_evaluation_report(report, model, log, metrics, subject_of(model_file, "is tested on", logs))
    click.echo(json.dumps(asdict(metrics)) if as_json else metrics)
