import re
import subprocess
import sys
from pathlib import Path

from retrodict.infer.cli import settings_from
from retrodict.infer.settings import flatten

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    output = subprocess.check_output([sys.executable, "-c", "\n".join(blocks)], text=True)
    assert [line.split()[0] for line in output.splitlines()[1:4]] == ["2.0", "1.0", "0.0"]


def test_every_setting_is_documented():
    names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", (DOCS / "settings.md").read_text()))))
    keys = flatten(settings_from().model_dump())
    assert {key.split(".")[-1] for key in keys} - names == {"name"}
