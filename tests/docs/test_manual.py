import re
import runpy
from pathlib import Path

import susan
from susan.io.atomic import read_json

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["build_page"](), "run python scripts/reference.py"


def test_every_link_leads_to_a_file_and_its_heading():
    broken = [
        (page.name, path.name, anchor)
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert set(ROOT.glob("docs/**/*.md")) <= {path for path, _ in links(ROOT / "README.md")}


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("bundle/**/*.py"), *ROOT.glob("bundle/**/templates/*"), *ROOT.glob("scripts/*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[a-z/-]+\.md", path.read_text("utf-8"))}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def test_every_file_states_the_same_version():
    for name in ("configs/metadata.json", "configs/synthesis/metadata.json"):
        assert read_json(ROOT / name)["version"] == susan.__version__
    assert f"\nversion: {susan.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {susan.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
