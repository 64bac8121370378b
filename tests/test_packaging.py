import subprocess
import tomllib
from pathlib import Path

import pytest

from .conftest import summary_of

ROOT = Path(__file__).parents[1]


def test_every_subpackage_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent.relative_to(ROOT)
        for top in ("conf", "infer", "models")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(["retrodict", *(".".join(["retrodict", *path.parts]) for path in found)])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(tmp_path, source):
    """Of the last commit, so that no stray file can hide a missing one."""
    subprocess.run(["git", "clone", "--quiet", ROOT, "clone"], check=True)
    subprocess.run(["uv", "venv", "--quiet", tmp_path / "env"], cwd="clone", check=True)
    requirement = f"git+{(tmp_path / 'clone').as_uri()}"
    if source == "wheel":
        subprocess.run(["uv", "build", "--quiet", "--wheel"], cwd="clone", check=True)
        (requirement,) = tmp_path.glob("clone/dist/*.whl")
    subprocess.run(
        ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", "env", requirement], check=True
    )
    subprocess.run(["env/bin/retrodict", "model.shape=8", "run_dir=run"], check=True)
    assert summary_of("run")["converged"]
