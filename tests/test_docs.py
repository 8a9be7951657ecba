import re
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_choice_and_key_is_in_the_manual():
    index = (ROOT / "docs" / "config.md").read_text()
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", "".join(map(Path.read_text, PAGES))))))
    top = yaml.safe_load((ROOT / "conf" / "config.yaml").read_text())
    groups = [group for entry in top.pop("defaults") if isinstance(entry, dict) for group in entry]
    assert {*top, *top["train"]} <= documented
    for file in (file for group in groups for file in (ROOT / "conf" / group).glob("*.yaml")):
        assert f"`{file.stem}`" in index
        if file.parent.name != "experiment":
            assert yaml.safe_load(file.read_text()).keys() - {"defaults"} <= documented, file
