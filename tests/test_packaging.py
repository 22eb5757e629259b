import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_works_outside_the_checkout(workspace):
    def leftovers(folder, names):
        at_the_top = ["build", "results"] if Path(folder) == ROOT else []
        return shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", *at_the_top)(folder, names)

    source = shutil.copytree(ROOT, workspace / "source", ignore=leftovers)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall("installed")
        modules = [name for name in wheel.namelist() if name.endswith(".py")]
    folders = ("zslbench", "plugins", "protocols", "leaderboards", "studies")
    assert len(modules) == sum(len(list((source / folder).rglob("*.py"))) for folder in folders)

    # -S leaves out the editable install; its metadata is shadowed by the wheel's.
    path = os.pathsep.join([str(workspace / "installed"), *site.getsitepackages()])
    for line in ("run --method lzsl --protocol lifelong-gzsl --set epochs=1", "leaderboard --quoted"):
        command = [sys.executable, "-S", "-m", "zslbench", *line.split()]
        output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
        assert "lzsl (small epochs=1)" in output
    assert "Wei, Deng and Yang" in output
