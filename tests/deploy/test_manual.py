"""The manual's links resolve, and its commands and options agree with the command-line parsers."""

import re
import shlex
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from typer.core import TyperGroup

from edgeface.management.cli import app as management_app
from edgeface.terminal.cli import app as terminal_app

ROOT = Path(__file__).resolve().parents[2]
MANUAL_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
APP_BY_PROGRAM = {"edgeface": terminal_app, "edgeface-enroll": management_app}
COMMAND_LINE = re.compile(r"(?:^|\$ +|\$\(|&& )(?:sudo (?:-u \S+ )?)?(edgeface(?:-enroll)? .*)", re.MULTILINE)
LONG_OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

for_each_page = pytest.mark.parametrize(
    "path", [*MANUAL_PATHS, ROOT / "CHANGELOG.md"], ids=lambda path: path.name
)


@cache
def parse_page(path):
    """Return the page's block tokens, each followed by its inline tokens."""
    blocks = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_anchors(path):
    """Return the anchors that GitHub generates for the page's headings."""
    tokens = parse_page(path)
    headings = [
        tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(path):
    """Return the target file and the anchor of each relative link and image."""
    urls = [
        urlsplit(url) for token in parse_page(path) for key in ("href", "src") if (url := token.attrGet(key))
    ]
    return [
        ((path.parent / (url.path or path.name)).resolve(), url.fragment) for url in urls if not url.scheme
    ]


def list_code_spans(path):
    return [token.content for token in parse_page(path) if token.type == "code_inline"]


def list_command_lines(path):
    """Return the words of each edgeface command in the page's shell blocks, up to a shell operator."""
    command_lines = []
    for token in parse_page(path):
        if token.type == "fence" and token.info in ("sh", "console"):
            for line in COMMAND_LINE.findall(token.content.replace("\\\n", " ")):
                lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
                lexer.whitespace_split = True
                command_lines.append(list(takewhile(lambda word: word.strip("();<>|&"), lexer)))
    return command_lines


@cache
def load_commands():
    """Map the words that select each command, such as ("edgeface-enroll", "card", "add"), to that command."""
    commands = {}

    def add_command(words, command):
        commands[words] = command
        if isinstance(command, TyperGroup):
            for name in list(command.commands):
                add_command((*words, name), command.resolve_command(typer.Context(command), [name])[1])

    for program, app in APP_BY_PROGRAM.items():
        add_command((program,), typer.main.get_command(app))
    return commands


def list_options(command):
    return [name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)]


def parse_command_line(words):
    """Parse `words` without invoking the command. Raise the parser's exception for a usage error."""
    name, *arguments = words
    command, context = load_commands()[(name,)], None
    while True:
        context = command.make_context(name, arguments, parent=context)
        if not (remaining_words := [*context._protected_args, *context.args]):
            return
        name, command, arguments = command.resolve_command(context, remaining_words)


@for_each_page
def test_relative_links_and_anchors_resolve(path):
    broken_links = [
        f"{target.name}#{anchor}"
        for target, anchor in list_relative_links(path)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert broken_links == []


def test_every_page_and_image_is_linked_from_another_page():
    targets = {target for path in MANUAL_PATHS for target, _ in list_relative_links(path) if target != path}
    assert set(ROOT.glob("docs/*")) - targets == set()


@for_each_page
def test_command_lines_in_code_blocks_parse(path):
    for words in list_command_lines(path):
        parse_command_line(words)


@pytest.mark.parametrize(
    "line",
    [
        "edgeface start",
        "edgeface run --previews",
        "edgeface-enroll card add NAME",
        "edgeface-enroll list --site site",
        "edgeface-enroll user add ann --role owner",
    ],
)
def test_invalid_command_line_in_code_block_fails_to_parse(tmp_path, line):
    (tmp_path / "page.md").write_text(f"```console\nsite$ sudo {line} > output  # A comment.\n```\n")
    [words] = list_command_lines(tmp_path / "page.md")
    assert words == line.split()
    with pytest.raises(typer.TyperException):
        parse_command_line(words)


@for_each_page
def test_inline_commands_name_only_their_own_options(path):
    unknown_options = []
    for span in list_code_spans(path):
        words = span.removeprefix("sudo ").split()
        programs = [words.pop(0)] if words[0] in APP_BY_PROGRAM else APP_BY_PROGRAM
        prefixes = [(program, *words[:count]) for program in programs for count in (1, 2)]
        if commands := [load_commands()[prefix] for prefix in prefixes if prefix in load_commands()]:
            options = {option for command in commands for option in list_options(command)}
            unknown_options += [
                (span, option) for option in LONG_OPTION.findall(span) if option not in options
            ]
    assert unknown_options == []


def test_manual_names_every_command_and_option():
    code = "\n".join(span for path in MANUAL_PATHS for span in list_code_spans(path))
    code += "".join(f"\n{' '.join(words)}" for path in MANUAL_PATHS for words in list_command_lines(path))
    documented_options, undocumented = set(LONG_OPTION.findall(code)), []
    for (program, *names), command in load_commands().items():
        if not re.search(rf"(^|{program} ){' '.join(names)}\b", code, re.MULTILINE):
            undocumented.append(names)
        for parameter in command.params:
            if parameter.param_type_name == "option" and documented_options.isdisjoint(parameter.opts):
                undocumented.append([*names, *parameter.opts])
    assert undocumented == []
