"""Rule 9 of docs/protocols.md, and plugins from other packages."""

import ast
from pathlib import Path

import pytest

import zslbench
from support import NEAREST

HOOKS = """\
from pathlib import Path
from zslbench import Entry, hookimpl

@hookimpl
def zslbench_methods():
    return [Entry("{name}", "{target}", "from outside")]
"""
MORE_HOOKS = """
@hookimpl
def zslbench_datasets():
    return [Entry("toy", "toy_data:Toy")]

@hookimpl
def zslbench_protocols():
    return [Entry("top2", Path(__file__).with_name("top2.toml"))]
"""
DATASET = """\
from support import make_data
from zslbench import Dataset

class Toy(Dataset):
    def load(self):
        return make_data()
"""


@pytest.fixture
def install(project, monkeypatch):
    """Lays a package out in the working folder as pip would in site-packages."""
    monkeypatch.syspath_prepend(project)

    def lay_out(package, source):
        (project / f"{package}.py").write_text(source)
        (info := project / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[zslbench]\n{package} = {package}\n")

    return lay_out


def test_a_package_adds_a_method_a_data_set_and_a_protocol(project, install, cli):
    install("threefold", HOOKS.format(name="mine", target="threefold_method:Nearest") + MORE_HOOKS)
    (project / "threefold_method.py").write_text(NEAREST)
    (project / "toy_data.py").write_text(DATASET)
    (project / "top2.toml").write_text('kind = "zsl"\nmetrics = ["hit@2"]')
    assert set(zslbench.plugins().query("package == 'threefold'")["name"]) == {"mine", "toy", "top2"}
    cli("run --method mine --dataset toy --protocol top2")
    (row,) = cli("leaderboard --format json").data
    assert (row["method"], row["dataset"], row["protocol"], row["hit@2"]) == ("mine", "toy", "top2", 100)


@pytest.mark.parametrize(
    "line", ["--help", "run --help", "list", "leaderboard --quoted --reference", "status"]
)
def test_rule_9_light_commands_import_nothing_heavy(project, install, cli, process, line):
    install("heavy", HOOKS.format(name="mine", target="nearest:Nearest"))
    cli("run --method nearest.py --protocol zsl --dataset A")
    log = process(line, python=["-X", "importtime"]).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "pandas", "scipy", "h5py"}


@pytest.mark.parametrize(
    ("package", "source", "cause"),
    [
        ("no_import", "import not_installed", "not_installed"),
        ("no_syntax", "def (", "SyntaxError"),
        ("exits", "raise SystemExit(3)", "SystemExit"),
        ("no_hooks", "", "no function marked"),
        ("raises", HOOKS.replace("return", "return 1 / 0 or"), "ZeroDivisionError"),
        ("misspelt", HOOKS.replace("zslbench_methods", "zslbench_method"), "zslbench_method"),
        ("no_entry", HOOKS.replace("[Entry(", "[("), "Entry objects"),
    ],
)
def test_rule_9_a_broken_plugin_is_reported_and_the_rest_work(install, cli, package, source, cause):
    install(package, source)
    listed = cli("list")
    assert "lzsl" in listed.stdout
    assert f"package {package} is broken" in listed.stderr
    assert cause in listed.stderr
    result = cli("run --method nearest.py --protocol zsl --dataset A --json")
    assert len(result.data) == 1
    assert package in result.stderr


def test_rule_9_a_clash_names_both_packages(install, cli):
    install("rival", HOOKS.format(name="LZSL", target="nearest:Nearest"))
    assert "offered by rival and zslbench" in cli("list").stderr
    assert "offered by rival and zslbench" in cli("run --method lzsl --protocol zsl", code=1).stderr


def test_a_target_that_cannot_be_imported_fails_only_when_used(install, cli):
    install("hollow", HOOKS.format(name="mine", target="missing_module:Thing"))
    assert not cli("list").stderr
    assert "Cannot import missing_module:Thing" in cli("run --method mine --protocol zsl", code=1).stderr


def imports_of(folder):
    nodes = [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


def test_the_core_knows_no_plugin_and_the_plugins_use_the_public_api():
    root = Path(__file__).parents[1]
    assert not [name for name in imports_of(root / "zslbench") if name.startswith("zslbench_plugins")]
    used = {name for name in imports_of(root / "plugins") if name.partition(".")[0] == "zslbench"}
    assert used == {"zslbench", "zslbench.training"}
