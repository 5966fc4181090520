import pkgutil
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from relvqa.io.files import FORMAT_VERSIONS
from relvqa.settings.params import Params
from relvqa.settings.reference import render_reference

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MANUAL_PAGES = [page for page in PAGES if page.name != "CHANGELOG.md"]  # it may cite removed names


def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def list_inline_tokens(page):
    return [child for token in parse_page(page) for child in token.children or []]


def list_anchors(page):
    """The anchors that GitHub generates from the headings."""
    tokens = parse_page(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def list_links(page):
    links = (token.attrGet("href") or token.attrGet("src") for token in list_inline_tokens(page))
    return [unquote(link) for link in links if link]


def find_citations(pattern):
    """The distinct matches of `pattern` at the start of the manual's inline code."""
    tokens = (token for page in MANUAL_PAGES for token in list_inline_tokens(page))
    matches = (re.match(pattern, token.content) for token in tokens if token.type == "code_inline")
    citations = sorted({match[0] for match in matches if match})
    assert citations
    return citations


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve_to_a_file_and_a_heading(page):
    for link in map(urlsplit, list_links(page)):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.path
            assert not link.fragment or link.fragment in list_anchors(target), link.geturl()


def test_the_readme_links_to_every_page():
    linked_pages = {ROOT / urlsplit(link).path for link in list_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked_pages


def test_cited_modules_and_their_members_exist():
    for name in find_citations(r"relvqa(\.\w+)+"):
        pkgutil.resolve_name(name)


def test_cited_settings_exist():
    defaults = Params().model_dump()
    sections = "|".join(name for name, value in defaults.items() if isinstance(value, dict))
    # File names and the variants of the papers' tables have the same form as settings.
    for name in find_citations(rf"({sections})(\.(?!json\b|row\d)\w+)+"):
        section = defaults
        for key in name.split("."):
            assert key in section, name
            section = section[key]


def test_cited_source_paths_exist():
    for path in find_citations(r"(benchmarks|pipeline|profiles|scripts|tests|workflow)/[\w/.]*"):
        assert (ROOT / path).exists(), path


def test_the_settings_reference_is_current():
    command = "python -m relvqa.settings.reference >docs/settings.md"
    assert (ROOT / "docs/settings.md").read_text() == render_reference(), command


def test_every_format_is_listed_with_its_version():
    page = (ROOT / "docs/formats.md").read_text()
    listed_versions = re.findall(r"\| `(\w+)` (\d+) \|", page)
    assert {name: int(version) for name, version in listed_versions} == FORMAT_VERSIONS
