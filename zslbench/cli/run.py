"""zslbench run"""

from typing import Any

import click

from zslbench.cli.options import jobs_option, json_option, request_options
from zslbench.cli.output import import_torch, print_records, saved_and_reused, working


@click.command()
@request_options
@click.option("--seeds", default="0", metavar="0-4", help="Seeds and ranges of seeds. [0]")
@click.option("--calibrate", is_flag=True, help="Add results with a seen-class offset chosen on validation.")
@jobs_option
@click.option(
    "--save-model", is_flag=False, flag_value="", metavar="[FILE]", help="For `predict`. [in RESULTS/models]"
)
@json_option
def run(jobs: int, save_model: str | None, as_json: bool, **asked: Any) -> None:
    """Train and test methods. Finished runs are reused.

    The default data set is glyphs.
    """
    import_torch()
    from zslbench.reports.terminal import say
    from zslbench.runs.executor import execute
    from zslbench.runs.plan import Request, plan

    with working() as registry:
        planned = plan(Request(**asked, save_model=save_model or save_model is not None), registry)
        execution = execute(planned, jobs)
    records = execution.records
    print_records(records, as_json)
    if records:
        say([saved_and_reused(records, planned[0].store.folder)], stderr=as_json)
    say(dict.fromkeys(f"Model: {record.model}" for record in records if record.model), stderr=as_json)
    execution.check()
