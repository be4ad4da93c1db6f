"""`robodyn fit`: logs to a model file."""

import json
import time
from dataclasses import asdict
from pathlib import Path

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import (
    device_option,
    json_option,
    logs_argument,
    progress_option,
    report_subject,
    seed_option,
)
from robodyn.cli.outputs import check_output, force_option, output_option, report_option

STREAMED_BYTES = 100e6


@click.command()
@logs_argument
@output_option("The model file to write.")
@click.option(
    "--urdf", type=click.Path(), help="Take the geometry from a URDF or MJCF instead of learning it."
)
@click.option("--gravity", type=float, nargs=3, metavar="X Y Z", help="In the URDF's root frame [0 0 -9.81].")
@click.option(
    "--physics/--no-physics", default=True, help="Leave rigid-body dynamics out for a soft or parallel robot."
)
@click.option(
    "--stream/--no-stream",
    default=None,
    help="Read the logs in pieces, to save memory. By default, if they have over 100 MB.",
)
@report_option
@seed_option
@device_option
@progress_option
@force_option
@json_option
@log_options
def fit(
    logs: tuple[str, ...],
    output: str,
    urdf: str | None,
    gravity: tuple[float, float, float] | None,
    physics: bool,
    stream: bool | None,
    report: str | None,
    seed: int,
    device: str,
    progress: bool,
    force: bool,
    as_json: bool,
    read: Reader,
) -> None:
    """Learn a model of the robot's effort from LOGS, and test it on regions held out from them.

    Under `torchrun -m robodyn fit`, the processes share the files.
    """
    import robodyn
    from robodyn.cli.torchrun import process_share

    check_output(output, "model")
    check_output(report, "report")
    with process_share(logs, device) as share:
        if stream is None:
            stream = (
                sum(Path(path).stat().st_size for path in share.paths if Path(path).is_file())
                > STREAMED_BYTES
            )
        log, start = (read.stream if stream else read)(*share.paths), time.perf_counter()
        model = robodyn.fit(
            log,
            seed,
            urdf=urdf,
            gravity=gravity,
            physics=physics,
            device=share.device,
            progress=progress and share.is_first,
            distributed=share.distributed,
        )
    seconds = time.perf_counter() - start
    if not share.is_first:
        return
    model.save(output, overwrite=force)
    if report is not None:
        from robodyn.report.reports import write_fit_report

        shown = log if isinstance(log, robodyn.Log) else next(iter(log))
        part = f"; the first {len(shown):,} rows are shown" * (stream or share.distributed)
        write_fit_report(report, model, shown, report_subject(output, "was fitted on", logs) + part, force)
    if as_json:
        result = {"output": output, "seconds": round(seconds, 1)} | asdict(model.summary)
        result["cutoff"] = model.preparation.cutoff
        if physics:
            arm = model.mechanism
            result["parameters"] = arm.parameters.reset_index().to_dict("records")
            result["base_parameters"] = arm.base_parameters.reset_index().to_dict("records")
            result["rmse"] = {name: errors.tolist() for name, errors in arm.rmse.items()}
            result["physics_passed"] = arm.agreement.passed
        click.echo(json.dumps(result))
    else:
        click.echo(f"Fitted {len(model.joints)} joints on {model.summary.rows:,} rows in {seconds:.0f} s.")
        click.echo(f"\n{model.summary}\n\nWrote {output}")
