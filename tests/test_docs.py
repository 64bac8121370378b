import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from retrodict.infer import run
from retrodict.infer.cli import settings_from
from retrodict.infer.settings import flatten

from .conftest import command
from .surveys import in_equatorial, unclustered, write_like_2mrs, write_profile

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}
SHORT = ("sampler.warmup=2", "sampler.draws=4", "optimizer.iterations=2", "optimizer.probes=2")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    """The arguments of each `retrodict` command."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line.removeprefix("uv run "), comments=True) for line in lines)
    return [own[1:] for own in words if own[:1] == ["retrodict"]]


def run_briefly(arguments):
    if "hydra/launcher=slurm" in arguments:  # The launcher's keys are checked, and the jobs run here.
        settings_from(*(word.partition(",")[0] for word in arguments if word != "-m"))
        arguments = [word for word in arguments if not word.startswith(("hydra", "parallel."))]
    if not any(word.startswith(("data.path", "model=", "--config-dir")) for word in arguments):
        arguments = [*arguments, "model.shape=8"]
    if any(word.startswith("-") for word in arguments):
        result = command(*arguments, *SHORT)
        assert result.returncode == 0, result.stderr
    else:
        assert run(*arguments, *SHORT).is_dir()


@pytest.mark.manual
@pytest.mark.figures
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) or blocks(page, "python")])
def test_the_commands_and_programs_of_a_page_run(page):
    for folder in ("tests", "docs"):
        Path(folder).symlink_to(ROOT / folder)
    # Stand-ins for files that users bring.
    write_like_2mrs(Path("2MRS_group_member_catalog.dat"))
    write_profile("profile.txt", 0.01, 0.01)
    for name, count in (("galaxies.fits", 2000), ("randoms.fits", 40_000)):
        in_equatorial(unclustered(count, count)).write(name)
    for arguments in commands(page):
        run_briefly(arguments)
    assert subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))]).returncode == 0


def test_every_setting_is_documented():
    names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", PAGES["settings.md"]))))
    keys = flatten(settings_from().model_dump())
    assert {key.split(".")[-1] for key in keys} - {"name"} <= names


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        assert ((ROOT if page == "README.md" else DOCS) / target).exists()
        headings = re.findall(r"^#+ (.*)", PAGES.get(Path(target).name or page, ""), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
