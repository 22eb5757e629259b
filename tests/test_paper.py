"""`leaderboard --paper`, and the notes in every format."""

import csv
import io
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

from support import Given, make_data, run, write_xlsa17

NASTY = r"a_b&c%d#e$f{g}~^\x|<y>[z]*`q`--"
HARD = make_data(noise=2)


def grid(markdown):
    """Row label to column heading to cell."""
    header, _, *rows = (line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("| "))
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def paper(cli, options=""):
    return cli(f"leaderboard --paper --format md {options}").stdout


def test_one_table_has_each_data_sets_protocols_with_the_best_in_bold(cli):
    datasets = [Given("A", HARD), Given("B", make_data(1, noise=2))]
    records = run("rrzsl,sae", "gzsl,zsl", datasets, seeds="0-2")
    text = paper(cli)
    table = grid(text)
    assert list(table["sae"]) == [f"{name} {metric}" for name in "AB" for metric in ("top1", "u", "s", "H")]
    assert "over 3 seeds" in text
    for column in table["sae"]:
        name, metric = column.split()
        protocol = "zsl" if metric == "top1" else "gzsl"
        values = {
            method: [
                r[metric]
                for r in records
                if (r["method"], r["dataset"], r["protocol"]) == (method, name, protocol)
            ]
            for method in table
        }
        means = {method: f"{statistics.mean(seeds):.1f}" for method, seeds in values.items()}
        for method, mean in means.items():
            shown = f"**{mean}**" if mean == max(means.values(), key=float) else mean
            assert table[method][column] == f"{shown}±{statistics.stdev(values[method]):.1f}"
    top, middle, bottom = cli("leaderboard --paper").stdout.splitlines()[1:4]
    assert (top.replace("-", "").split(), middle.count("gzsl"), bottom.count("top1")) == (["A", "B"], 2, 2)


def test_quoted_and_oracle_rows_stand_apart_and_are_never_bold(workspace, cli):
    write_xlsa17(workspace / "CUB", make_data(noise=9))
    cli("run --method sae --protocol zsl --dataset CUB")
    cli("tune --method rrzsl --protocol zsl --dataset CUB --select test --trials 2 --name peeked")
    cli("run --method rrzsl --protocol zsl --dataset CUB --preset peeked")
    text = paper(cli, "--quoted")
    table = grid(text)
    first, oracle, peeked, quoted, *rest = table
    assert (first, oracle[:7], peeked[:5], quoted[:7]) == ("sae", "*Oracle", "rrzsl", "*Quoted")
    assert all(label.endswith("†") for label in rest)
    assert [label for label, cells in table.items() if "**" in cells["CUB top1"]] == ["sae"]
    assert float(table["TF-VAEGAN †"]["CUB top1"]) == 64.9 > float(table["sae"]["CUB top1"].strip("*"))
    assert "Frozen ResNet-101 features" in text


def test_other_data_under_one_name_gets_columns_of_its_own(cli):
    run("sae", "zsl", Given("A", HARD))
    run("rrzsl", "zsl", Given("A", make_data(1)), seeds="0-1")
    table = grid(paper(cli))
    assert list(table["sae"]) == ["Seeds", "A zsl (1) top1", "A zsl (2) top1"]
    assert [table[method]["Seeds"] for method in ("sae", "rrzsl")] == ["1", "2"]
    assert [[*row.values()].count("-") for row in table.values()] == [1, 1]


def test_settings_share_a_row_only_if_no_board_has_two(cli):
    run("rrzsl", "zsl", Given("A", HARD), settings={"penalty": 1})
    run("rrzsl", "zsl", Given("B", make_data(1)), settings={"penalty": 2})
    text = paper(cli)
    assert list(grid(text)) == ["rrzsl ‡"]
    assert "rrzsl (penalty=1.0) for zsl on A; and otherwise rrzsl (penalty=2.0)" in text
    run("rrzsl", "zsl", Given("A", HARD), settings={"penalty": 2})
    assert sorted(grid(paper(cli))) == ["rrzsl (penalty=1.0)", "rrzsl (penalty=2.0)"]


def test_a_sequence_shows_each_data_set_and_the_whole(cli):
    (record,) = run("rrzsl", "lifelong-gzsl", [Given("B", HARD), Given("A", make_data(1, noise=2))])
    (row,) = grid(paper(cli)).values()
    assert list(row) == ["B u", "B s", "B H", "A u", "A s", "A H", "overall H"]
    assert (row["A s"], row["overall H"]) == (
        f"**{record['scores']['A']['s']:.1f}**",
        f"**{record['H']:.1f}**",
    )
    assert list(grid(paper(cli, "--metrics forgetting"))["rrzsl"]) == ["overall forgetting"]
    assert "Did you mean 'ausuc'" in cli("leaderboard --paper --metrics auc", code=1).stderr


def test_class_splits_are_ranked_in_their_own_columns_and_a_joint_bound_in_its_own_rows(cli):
    run("sae", "zsl", Given("A", HARD), splits=2)
    text = paper(cli)
    assert "over 1 seed on each of 2 random class splits" in text
    assert grid(text)["sae"]["A top1"].startswith("**")
    run("sae", "zsl,continual-static:tasks=3", Given("A", HARD))
    table = grid(paper(cli))
    assert list(table["sae"]) == ["A zsl top1", "A zsl, 2 splits top1", "A mSA", "A mUA", "A mH"]
    _, heading, joint = paper(cli).split("| sae |")
    assert "Joint upper bound" in heading
    assert joint.startswith(" - | - |")
    assert "**" not in joint


def test_what_cannot_be_a_paper_table_is_refused(cli):
    assert "zslbench run" in cli("leaderboard --paper", code=1).stderr
    assert "md or latex" in cli("leaderboard --paper --format csv", code=2).stderr


@pytest.fixture
def noted():
    """Two boards with one note, and a third for a filter to hide."""
    dataset = Given(NASTY, HARD)
    dataset.note = "Mind the 5% gap."
    run("sae", "zsl,gzsl,retrieval", dataset)
    return "leaderboard --protocol zsl,gzsl"


def test_a_boards_notes_are_in_every_format(cli, noted):
    for form in ("table", "md", "html", "table --paper", "md --paper"):
        text = cli(f"{noted} --format {form}").stdout
        assert "Mind the 5% gap." in text
        assert "Hidden: 1 board" in text
    rows = [*csv.DictReader(io.StringIO(cli(f"{noted} --format csv").stdout))]
    rows += cli(f"{noted} --format json").data
    assert [row["notes"].count("Mind the 5% gap.") for row in rows] == [1] * 4
    for form, floats in (("latex", 2), ("latex --paper", 1)):
        printed = [line for line in cli(f"{noted} --format {form}").stdout.splitlines() if line[:1] != "%"]
        for note in (r"Mind the 5\% gap.", "Hidden: 1 board"):
            assert sum(note in line for line in printed) == floats


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
def test_the_latex_compiles_with_booktabs_alone_and_names_stay_text(cli, noted):
    body = cli(f"{noted} --format latex --paper").stdout + cli(f"{noted} --format latex").stdout
    Path("t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], check=True)
    text = subprocess.run(["pdftotext", "t.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert text.count("Mind the 5% gap.") == 3
    assert "b&c%d#e$f{g}" in text
