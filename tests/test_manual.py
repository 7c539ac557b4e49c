"""The manual's links lead somewhere, and its examples of fleet.yaml are valid."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

from fleetwarden.config.fleet_file import parse_fleet
from fleetwarden.model.base import ConfigError
from tests.rig import scale_set_id

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "tests/soak/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (each for token in tokens(page) for each in token.children or ())
    found = (each.attrGet("href") or each.attrGet("src") for each in inline)
    return [unquote(link) for link in found if link and "://" not in link]


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[n + 1].content for n, each in enumerate(parsed) if each.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def check_example(text):
    """A whole file, or some keys of a pool or a service."""
    text = text.replace("<id>", "sub-1")
    keys = yaml.safe_load(text)
    if not keys.keys() & {"pools", "services"}:
        section = "services" if "members" in keys else "pools"
        needed = {"instances": "{min: 2, max: 100}"}
        needed |= {"resource": scale_set_id()} if section == "pools" else {}
        lines = [f"{key}: {value}" for key, value in needed.items() if key not in keys]
        text = "\n    ".join([f"{section}:\n  web:", *lines, *text.splitlines()])
    parse_fleet(text, "the example")


@each_page
def test_its_links_lead_somewhere(page):
    assert [link for link in links(page) if is_broken(link, page)] == []


@each_page
def test_its_examples_are_valid(page):
    for token in tokens(page):
        if token.type == "fence" and token.info == "yaml":
            check_example(token.content)


def test_the_checks_can_fail():
    assert is_broken("docs/runbook.md#no-such-entry", ROOT / "README.md")
    with pytest.raises(ConfigError, match="taget"):
        check_example("signals: [{metric: Percentage CPU, taget: 60}]")


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link.partition("#")[0]).resolve() for link in links(index)}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {index}


def test_every_page_that_the_code_names_exists():
    kinds = ".py", ".tf", ".bicep", ".yaml", ".html"
    files = [
        *ROOT.glob("*"),
        *(f for top in ("shared", "infra", "local") for f in (ROOT / top).rglob("*")),
    ]
    texts = (each.read_text() for each in files if each.suffix in kinds and each.is_file())
    named = {
        path
        for text in texts
        for path in re.findall(r"(?<![\w/])docs/[\w/.-]+\.(?:md|yaml|json)", text)
    }
    assert "docs/runbook.md" in named
    assert [path for path in named if not (ROOT / path).exists()] == []
