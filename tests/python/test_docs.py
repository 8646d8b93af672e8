"""The manual's links, paths and excerpts of the source are current."""

import re

import pytest

from folders import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"]
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
    paths = re.findall(r"(?<![\w/])(?:src|tests|bench|scripts|cmake|include)/[\w/.*-]*\w", page.read_text())
    assert [path for path in paths if "TARGET" not in path and not any(ROOT.glob(path))] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_examples_of_extending_are_from_the_source():
    files = [file for folder in ("src", "tests") for file in (ROOT / folder).rglob("*.[ch]*")]
    source = " ".join(word for file in files for word in file.read_text(errors="replace").split())
    blocks = CODE_BLOCK.findall((ROOT / "docs" / "extending.md").read_text())
    excerpts = [part for kind, code in blocks if kind == "cpp" for part in re.split(r"\n\n|// \.\.\.", code)]
    assert excerpts
    assert [excerpt for excerpt in excerpts if " ".join(excerpt.split()) not in source] == []
