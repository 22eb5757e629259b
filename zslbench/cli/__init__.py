"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import io
import os
import sys
from typing import Any

import click

from zslbench.cli.datasets import data
from zslbench.cli.models import learn, model, predict
from zslbench.cli.plugins import list_plugins, plugin
from zslbench.cli.reporting import compare, leaderboard, plot, show
from zslbench.cli.running import run, score, tune
from zslbench.cli.sweeping import status, sweep
from zslbench.errors import ZslbenchError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            is_about_runs = ctx.invoked_subcommand not in ("learn", "predict", "model")
            advice = " Finished runs are saved; repeat the command to do the rest." if is_about_runs else ""
            click.echo(f"\nInterrupted.{advice}", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except (ZslbenchError, OSError) as error:
            if os.environ.get("ZSLBENCH_DEBUG"):
                raise
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[
        run,
        tune,
        sweep,
        status,
        leaderboard,
        show,
        compare,
        plot,
        list_plugins,
        plugin,
        data,
        learn,
        predict,
        model,
        score,
    ],
)
@click.help_option("-h", "--help")
@click.version_option(package_name="zslbench")
def main() -> None:
    """Benchmark zero-shot learning methods.

    \b
    Start with:
      zslbench run --method lzsl --protocol lifelong-gzsl
      zslbench leaderboard

    Set ZSLBENCH_DEBUG=1 to see the traceback of an error.
    """
    # A name that the terminal cannot show must not end a command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
