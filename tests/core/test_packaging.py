"""The import rule, and the wheel."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
PLUGINS = {package for package in FOLDERS if package != "harness"}


def source_files(folder):
    files = (ROOT / folder).rglob("*")
    return [path for path in files if path.is_file() and "__pycache__" not in path.parts]


@pytest.mark.parametrize("folder", FOLDERS.values())
def test_no_folder_imports_a_plugin_folder(folder):
    banned = tuple(f"{name}." for package in PLUGINS for name in (package, FOLDERS[package]))
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level <= len(path.relative_to(ROOT / folder).parts), path
            elif isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                assert not [a for a in node.names if f"{prefix}{a.name}.".startswith(banned)], path


def test_the_wheel_has_every_file_and_runs_elsewhere(tmp_path):
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, tmp_path / "source" / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert packed == {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder)}"
        for package, folder in FOLDERS.items()
        for path in source_files(folder)
    }

    # Without `site`, the editable install is not hooked in, so only the wheel can be found.
    command = "-S -m harness run --task topdial --sample --model gold --metrics f1"
    path = os.pathsep.join(["site", sysconfig.get_path("purelib")])
    output = subprocess.check_output(
        [sys.executable, *command.split()], env=os.environ | {"PYTHONPATH": path}, text=True
    )
    assert "100.00" in output
