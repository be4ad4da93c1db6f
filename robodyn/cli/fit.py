"""`robodyn fit`: logs to a model file."""

import json
import time
import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from robodyn.forward.twin.dynamics import Twin
    from robodyn.logs.log import Log
    from robodyn.models.inverse import InverseDynamics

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
    "--twin/--no-twin",
    default=None,
    help="Fit a twin of position servos. By default, if the logs have targets, and no efforts with a sign.",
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
    twin: bool | None,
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

    From position targets without efforts, it fits a twin of the servos instead.

    Under `torchrun -m robodyn fit`, the processes share the files.
    """
    import robodyn
    from robodyn.cli.torchrun import process_share
    from robodyn.storage.kinds import kind_of

    check_output(output, "twin" if kind_of(output) == "twin" else "model")  # the logs will tell which
    check_output(report, "report")
    subject = report_subject(output, "was fitted on", logs)
    with process_share(logs, device) as share:
        if stream is None:
            size = sum(path.stat().st_size for path in map(Path, share.paths) if path.is_file())
            stream = size > STREAMED_BYTES
        log = read.stream(*share.paths) if stream else read(*share.paths)
        start = time.perf_counter()
        first = log if isinstance(log, robodyn.Log) else _first_piece(log)
        if twin or (twin is None and _suits_a_twin(first)):
            if gravity or not physics or share.distributed:
                raise click.UsageError("a twin's fit takes neither --gravity, --no-physics nor torchrun")
            check_output(output, "twin")
            whole = log if isinstance(log, robodyn.Log) else read(*logs)
            fitted = robodyn.fit_forward(whole, urdf=urdf, seed=seed, device=device)
            seconds = time.perf_counter() - start
            fitted.save(output, overwrite=force)
            if report is not None:
                from robodyn.report.reports import write_replay_report

                write_replay_report(
                    report, fitted, robodyn.replay(fitted, whole), subject, force, fitted=True
                )
            if as_json:
                click.echo(json.dumps({"output": output, "seconds": round(seconds, 1)} | _twin_facts(fitted)))
            else:
                click.echo(f"{fitted.summary()}\n\nWrote {output}, after {seconds:.0f} s")
            return
        check_output(output, "model")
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

        part = f"; the first {len(first):,} rows are shown" * (stream or share.distributed)
        write_fit_report(report, model, first, subject + part, force)
    if as_json:
        facts = _model_facts(model, physics)
        click.echo(json.dumps({"output": output, "seconds": round(seconds, 1)} | facts))
        return
    click.echo(f"Fitted {len(model.joints)} joints on {model.summary.rows:,} rows in {seconds:.0f} s.")
    click.echo(f"\n{model.summary}\n\nWrote {output}")
    if first.target is not None:
        click.echo("The logs have position targets too: --twin fits the servos that follow them.")


def _suits_a_twin(log: "Log") -> bool:
    from robodyn.logs.diagnose import has_unsigned_efforts

    if log.target is None or log.tau is None:
        return log.target is not None
    if is_unsigned := has_unsigned_efforts(log):
        click.echo(
            "Warning: the efforts are never negative, so this fits a twin, unless --no-twin.", err=True
        )
    return is_unsigned


def _first_piece(pieces: "Iterable[Log]") -> "Log":
    """The fit reads it again, and then says what there is to say."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return next(iter(pieces))


def _model_facts(model: "InverseDynamics", physics: bool) -> dict:
    facts = asdict(model.summary) | {"cutoff": model.preparation.cutoff}
    if physics:
        arm = model.mechanism
        facts["parameters"] = arm.parameters.reset_index().to_dict("records")
        facts["base_parameters"] = arm.base_parameters.reset_index().to_dict("records")
        facts["rmse"] = {name: errors.tolist() for name, errors in arm.rmse.items()}
        facts["physics_passed"] = arm.agreement.passed
    return facts


def _twin_facts(twin: "Twin") -> dict:
    import numpy as np

    spec, values = twin.spec, twin.values
    samples = twin.sample_values(4000)
    joints = [
        {
            "name": name,
            "held_out_error": spec.held_out_error[joint],
            "target_error": spec.target_error[joint],
            "parameters": {
                each: {
                    "value": values[each][joint],
                    "interval": np.quantile(samples[each][:, joint], [0.025, 0.975]).tolist(),
                }
                for each in spec.fitted[joint]
            },
        }
        for joint, name in enumerate(spec.joint_names)
    ]
    return {"twin": True, "scale": spec.scale, "joints": joints}
