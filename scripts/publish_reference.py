"""Turn finished runs of the `reference` study into the records and tables of leaderboards/.

Run `python scripts/publish_reference.py NAME RESULTS`. It writes NAME.jsonl and NAME.md.
"""

import sys
from pathlib import Path

from zslbench.reports.leaderboard import View, read_leaderboard
from zslbench.reports.tables.formats import report_as

FOLDER = Path(__file__).parents[1] / "leaderboards"


def main(name: str, results: str) -> None:
    report = read_leaderboard(View(results))
    if report.faults:
        raise SystemExit("\n".join(report.faults))
    records = [run for board in report.boards for row in board.rows for run in row.runs]
    lines = (record.model_dump_json(exclude={"reused", "model"}) + "\n" for record in records)
    (FOLDER / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    head = (
        f"# Reference results: {name}\n\nFrom `{name}.jsonl`. [How they were made](../docs/results.md).\n\n"
    )
    (FOLDER / f"{name}.md").write_text(head + report_as("md", report), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
