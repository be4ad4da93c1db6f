"""`robodyn fit`: logs to a model file."""

import json
import time
from dataclasses import asdict
from pathlib import Path

import click

from robodyn.cli.log_options import Reader, log_options, protect_inputs
from robodyn.cli.model_options import (
    device_option,
    json_option,
    progress_option,
    report_option,
    require_writable,
    seed_option,
    subject_of,
)

STREAMED_BYTES = 100e6


@click.command()
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The model file to write."
)
@click.option("--urdf", type=click.Path(), help="Take the geometry from this file instead of learning it.")
@click.option("--gravity", type=float, nargs=3, metavar="X Y Z", help="In the URDF's root frame [0 0 -9.81].")
@click.option(
    "--physics/--no-physics", default=True, help="Leave the rigid-body chain out for a robot that is none."
)
@click.option(
    "--stream/--no-stream",
    default=None,
    help="Hold only a piece of the logs in memory at a time. By default, if they have over 100 MB.",
)
@report_option
@seed_option
@device_option
@progress_option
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
    as_json: bool,
    read: Reader,
) -> None:
    """Learn a model of the robot's effort from LOGS, and test it on regions held out from them.

    Under `torchrun -m robodyn fit`, the processes share the files.
    """
    import robodyn
    from robodyn.cli.launch import share_of
    from robodyn.storage.versioned import refuse_other_kind

    for written in (output, report):
        protect_inputs(written, [*logs, urdf])
    refuse_other_kind(output, "model")
    require_writable(output)
    with share_of(logs, device) as share:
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
            progress=progress and share.leads,
            distributed=share.distributed,
        )
    seconds = time.perf_counter() - start
    if not share.leads:
        return
    model.save(output)
    if report is not None:
        from robodyn.report.reports import write_fit_report

        shown = log if isinstance(log, robodyn.Log) else next(iter(log))
        part = f"; the first {len(shown):,} rows are shown" * (stream or share.distributed)
        write_fit_report(report, model, shown, subject_of(output, "was fitted on", logs) + part)
    if as_json:
        click.echo(json.dumps({"output": output, "seconds": round(seconds, 1)} | asdict(model.summary)))
    else:
        click.echo(f"Fitted {len(model.joints)} joints on {model.summary.rows:,} rows in {seconds:.0f} s.")
        click.echo(f"\n{model.summary}\n\nWrote {output}")
