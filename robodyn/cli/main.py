"""The `robodyn` command: its subcommands, and how errors and warnings reach the terminal."""

import warnings
from typing import Any

import click

from robodyn.cli.convert import convert
from robodyn.cli.datasets import datasets
from robodyn.cli.demo import demo
from robodyn.cli.evaluate import evaluate
from robodyn.cli.fit import fit
from robodyn.cli.inspect import inspect
from robodyn.cli.predict import predict
from robodyn.errors import RobodynError, RobodynWarning


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", RobodynWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except RobodynError as error:
                raise _Refusal(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[demo, fit, predict, evaluate, inspect, convert, datasets],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="robodyn")
def main() -> None:
    """Learn a robot's inverse dynamics from its logs, and predict torque with error bars."""
