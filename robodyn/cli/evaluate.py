"""`robodyn evaluate`: how well a model predicts a log."""

import json
from dataclasses import asdict

import click

from robodyn.cli.forward_options import dt_option, open_model
from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import device_option, json_option, logs_argument, model_argument, report_subject
from robodyn.cli.outputs import check_output, force_option, report_option
from robodyn.errors import InputError


@click.command()
@model_argument
@logs_argument
@click.option("--plot", type=click.Path(dir_okay=False), help="Draw the prediction: .png, .pdf or .svg.")
@click.option(
    "--track", is_flag=True, help="Follow the robot's drift: predict each second from those before it."
)
@report_option
@dt_option
@device_option
@force_option
@json_option
@log_options
def evaluate(
    model_file: str,
    logs: tuple[str, ...],
    plot: str | None,
    track: bool,
    report: str | None,
    dt: float | None,
    device: str,
    force: bool,
    as_json: bool,
    read: Reader,
) -> None:
    """Score MODEL on LOGS, per joint. Use logs that it was not fitted on.

    With --dt, it scores forecasts of the motion from the logged efforts, against the horizon. So it does for
    the file of a forward model, whose LOGS are .npz files with `states`, `actions` and `next_states`.
    A twin replays each episode whole, from its targets.
    """
    import robodyn
    from robodyn.forward.dynamics import ForwardDynamics
    from robodyn.forward.transitions import read_transitions
    from robodyn.forward.twin.dynamics import Twin
    from robodyn.models.adapt.tracker import Tracker, tracked_prediction

    check_output(plot, "picture")
    check_output(report, "report")
    model = open_model(model_file, dt, device)
    if track and (report or isinstance(model, ForwardDynamics)):
        raise InputError("--track goes with neither --report, --dt nor a forward model")
    subject = report_subject(model_file, "is tested on", logs)
    title = report_subject(model_file, "on", logs)
    if isinstance(model, Twin):
        replay = robodyn.replay(model, read(*logs))
        figures = {"rows": len(replay.log), "joints": [asdict(joint) for joint in replay.joints]}
        if plot is not None:
            from robodyn.report.torque_plot import Signal, plot_torques

            plot_torques(plot, replay.log, replay.prediction, title, force, Signal.of_replay(replay))
        if report is not None:
            from robodyn.report.reports import write_replay_report

            write_replay_report(report, model, replay, subject, force)
        click.echo(json.dumps(figures) if as_json else replay)
        return
    if isinstance(model, ForwardDynamics):
        if plot or report:
            raise InputError("--plot and --report show efforts, which a forward model does not predict")
        forecasts = model.evaluate(*read_transitions(*logs)) if dt is None else model.evaluate(read(*logs))
        click.echo(json.dumps(asdict(forecasts)) if as_json else forecasts)
        return
    log = model.prepare(read(*logs))
    tracker = Tracker(model) if track else None
    metrics = (tracker or model).evaluate(log)
    if plot is not None:
        from robodyn.report.torque_plot import plot_torques

        prediction = tracked_prediction(tracker, log)[1] if tracker else model(log.q, log.qd, log.qdd)
        plot_torques(plot, log, prediction, title, force)
    if report is not None:
        from robodyn.report.reports import write_evaluation_report

        write_evaluation_report(report, model, log, metrics, subject, force)
    fields = asdict(metrics)
    text = str(metrics)
    if tracker:
        drift = tracker.observe(log).drift
        fields["drift"] = drift.as_dict()
        text += f"\n\n{drift}"
    click.echo(json.dumps(fields) if as_json else text)
