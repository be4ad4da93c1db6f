"""`robodyn check`: a gate for a planned or recorded motion."""

import json
from typing import Any

import click

from robodyn.checks.findings import FALSE_ALARM_RATE
from robodyn.cli.forward_options import open_model_or_twin
from robodyn.cli.limit_options import (
    limits_option,
    max_risk_option,
    positions_option,
    speeds_option,
    warn_only_option,
)
from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import (
    PROBABILITY,
    device_option,
    json_option,
    logs_argument,
    model_argument,
    report_subject,
)
from robodyn.cli.outputs import check_output, force_option, output_option, report_option


@click.command()
@model_argument
@logs_argument
@limits_option
@positions_option
@speeds_option
@warn_only_option
@max_risk_option
@click.option(
    "--false-alarm-rate",
    type=PROBABILITY,
    default=FALSE_ALARM_RATE,
    help="The accepted share of a healthy robot's rows that count as anomalous.",
)
@click.option("--wear", is_flag=True, help="Also report what has drifted, per joint. It changes no finding.")
@output_option("A .csv or .h5 file for every row's result.", required=False)
@report_option
@device_option
@force_option
@json_option
@log_options
def check(
    model_file: str,
    logs: tuple[str, ...],
    output: str | None,
    report: str | None,
    device: str,
    force: bool,
    as_json: bool,
    read: Reader,
    **settings: Any,
) -> None:
    """Check LOGS for novel motion, the risk of exceeding limits and, if they have efforts, anomalies.

    For a twin, a servo that saturates fails the limits, and a following error that it cannot explain is an
    anomaly.

    The exit code is 0 if all is clear, 1 if not, and 2 for bad input. This is no certified safety function.
    """
    import robodyn
    from robodyn.storage.kinds import kind_of

    check_output(output, "check")
    check_output(report, "report")
    model = open_model_or_twin(model_file, device)
    log = read(*logs)
    if all(kind_of(path) == "plan" for path in logs):  # with targets, it would look like a recording
        log.origin = "plan"
    result = robodyn.check(model, log, **settings)
    if output is not None:
        from robodyn.report.row_table import check_table

        check_table(result).save(output, force)
    if report is not None:
        from robodyn.report.reports import write_check_report

        write_check_report(report, model, result, report_subject(model_file, "checks", logs), force)
    click.echo(json.dumps(result.as_dict()) if as_json else result)
    click.get_current_context().exit(0 if result.ok else 1)
