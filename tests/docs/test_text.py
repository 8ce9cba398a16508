"""What the manual says is there, is there: links, options, names, messages and tests."""

import ast
import importlib
import re
import shlex
from functools import cache

import pytest
import typer

from railloop.tools.cli import app
from railloop.tools.ctl import arguments as ctl

from .manual import PAGES, ROOT, blocks, inline, tokens

SOURCE_FOLDERS = "calibration drivers hal models policies railloop runtime sim_hal systemd tools training"


def sources():
    return [path for folder in SOURCE_FOLDERS.split() for path in (ROOT / folder).rglob("*.py")]


def anchors(path):
    found = tokens(str(path.relative_to(ROOT)))
    titles = [found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    named = [link.attrs["href"] for link in inline(page, "link_open")]
    named += [image.attrs["src"] for image in inline(page, "image")]
    for link in named + re.findall(r'<img src="(.+?)"', (ROOT / page).read_text()):
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            yield (ROOT / page).parent.joinpath(file).resolve() if file else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_every_link_and_anchor_resolves(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_readme_leads_to_every_page():
    assert {ROOT / page for page in PAGES[1:]} - {to for to, _ in links("README.md")} == set()


def test_every_page_and_source_file_that_is_named_exists():
    named = {name for path in sources() for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    for page in PAGES:
        for code in inline(page, "code_inline"):
            if re.fullmatch(rf"({SOURCE_FOLDERS.replace(' ', '|')}|tests)/[a-z_/]*(\.\w+)?", code.content):
                named.add(code.content)
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes_the_tests(page):
    for block in blocks(page):
        assert block.language in ("sh", "python", "yaml", "csv", "toml", "text"), block.place
        assert block.marks.keys() <= {"not run", "given"}, block.place
        assert block.language == "sh" or not re.search(r"^\s*railloop ", block.text, re.M), block.place
        if block.language == "python":
            ast.parse(block.text)


@cache
def command_line():
    return typer.main.get_command(app)


def parse(words, command=None):
    """Raise as the command line would, and run nothing."""
    if words[:1] == ["ctl"]:
        ctl._parser().parse_args(words[1:])
    elif hasattr(command := command or command_line(), "commands"):
        parse(words[1:], command.commands[words[0]])
    else:
        command.make_context("railloop", words)


def railloop_words(line):
    found = re.match(r"(?:sudo )?(?:\S*/)?railloop ([^>|]*)", line)
    return found and shlex.split(found[1], comments=True)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_even_if_it_is_not_run(page):
    for block in blocks(page, "sh"):
        for words in filter(None, map(railloop_words, block.commands)):
            parse(words)


@pytest.mark.parametrize("line", ["run --quick", "train steering --minutes soon", "ctl go", "service start"])
def test_a_wrong_command_does_not(line):
    words = railloop_words(f"sudo /opt/railloop/bin/railloop {line}")
    assert words == line.split()
    with pytest.raises((Exception, SystemExit)):
        parse(words)


@pytest.mark.system  # some need the train extra
def test_the_python_interface_has_every_name_that_it_promises():
    rows = re.findall(r"^\| `(railloop[\w.]+)` \| ([^|]*) \|", (ROOT / "docs/python.md").read_text(), re.M)
    promised = {(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)}
    for module, name in promised:
        assert hasattr(importlib.import_module(module), name), f"{module}.{name}"
    code = [ast.parse(block.text) for page in PAGES for block in blocks(page, "python")]
    imports = [node for tree in code for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    used = {(node.module, each.name) for node in imports for each in node.names if "railloop" in node.module}
    assert used and used <= promised


def test_troubleshooting_quotes_real_messages():
    nodes = [node for path in sources() for node in ast.walk(ast.parse(path.read_text()))]
    said = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quotes = re.findall(r"“(.+?)”", (ROOT / "docs/troubleshooting.md").read_text())
    assert len(quotes) > 20
    assert [part for quote in quotes for part in quote.split("…") if part.strip() not in said] == []


def test_each_hazard_names_a_test_that_exists():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"\| `(\w{15,})` \|$", (ROOT / "docs/safety.md").read_text(), re.MULTILINE)
    assert len(named) > 20
    assert [name for name in named if f"def test_{name}(" not in tests] == []
