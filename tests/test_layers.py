"""The shape of the core, as docs/development.md gives it."""

import ast
from collections import Counter
from pathlib import Path

CORE = Path(__file__).parents[1] / "zslbench"
LAYERS = [
    *(
        "errors",
        "support",
        "hookspecs",
        "method",
        "dataset",
        "encoder",
        "training",
        "discovery",
        "data",
        "persistence",
    ),
    *(
        "metrics",
        "learning",
        "serving",
        "model",
        "prediction",
        "protocol",
        "evaluation",
        "results",
        "runs",
        "tuning",
    ),
    *("studies", "reports", "kit", "testing", "api", "cli", "__main__"),
]
MODULES = [path for path in CORE.rglob("*.py") if path != CORE / "__init__.py"]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("zslbench."):
            yield node.module.split(".")[1]


def test_no_import_runs_upward():
    upward = [
        f"{path.relative_to(CORE)} imports {layer}"
        for path in MODULES
        for layer in imported_layers(path)
        if LAYERS.index(layer) > LAYERS.index(path.relative_to(CORE).parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_no_folder_is_a_heap_and_no_two_files_share_a_name():
    files = [path for path in MODULES if not path.name.startswith("__")]
    assert [folder for folder, count in Counter(path.parent for path in files).items() if count > 11] == []
    assert [name for name, count in Counter(path.name for path in files).items() if count > 1] == []


def test_public_functions_and_classes_have_docstrings():
    def undocumented(body):
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
                if not ast.get_docstring(node):
                    yield node.name
                if isinstance(node, ast.ClassDef):
                    yield from undocumented(node.body)

    missing = {
        str(path.relative_to(CORE)): list(undocumented(ast.parse(path.read_bytes()).body)) for path in MODULES
    }
    assert {path: names for path, names in missing.items() if names} == {}
