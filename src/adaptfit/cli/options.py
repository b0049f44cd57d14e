"""The options and argument rules that commands share. Importing this stays cheap."""

import functools
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from adaptfit.io.atomic import require_distinct

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)

Callback = Callable[..., Any]
_OPTION = re.compile(r"--|-[a-zA-Z]$")


class ListOption(click.Option):
    """An option that takes several values, as in `--input a b c`, or is repeated."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        settings["multiple"] = True
        super().__init__(*args, **settings)


class Command(click.Command):
    """A command that understands `ListOption`, and checks its outputs before it starts work."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._repeat_list_options(args))
        except click.MissingParameter as missing:
            if not isinstance(missing.param, click.Argument):
                raise
            # A list took the file that followed it, as in `--reference far.wav mic.wav`.
            ctx.params.clear()
            return super().parse_args(ctx, args)

    def _repeat_list_options(self, args: list[str]) -> list[str]:
        lists = {name for p in self.params if isinstance(p, ListOption) for name in p.opts}
        repeated: list[str] = []
        option = ""
        for word in args:
            if _OPTION.match(word):
                option = word
            elif option in lists and repeated[-1] != option:
                repeated.append(option)
            repeated.append(word)
        return repeated

    def invoke(self, ctx: click.Context) -> Any:
        inputs: list[Any] = []
        outputs: list[Path] = []
        for param in self.params:
            given = ctx.params.get(param.name or "")
            values = [v for v in (given if isinstance(given, tuple) else [given]) if v]
            if param.type is OUTPUT:
                outputs += values
            elif param.type is INPUT:
                inputs += values
            elif isinstance(param, ListOption):  # FILE or FILE:COLUMN
                inputs += [name for v in map(str, values) for name in (v, v.rpartition(":")[0])]
        _check_outputs(outputs, inputs)
        return super().invoke(ctx)


def _check_outputs(outputs: list[Path], inputs: list[Any]) -> None:
    for output, source in itertools.product(outputs, inputs):
        require_distinct(output, source)
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise ValueError("two outputs have the same name; give each its own")
    for output in outputs:
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
        if not os.access(output.parent, os.W_OK):
            raise ValueError(f"cannot write {output}: the folder {output.parent} is read-only")


def output_options(function: Callback) -> Callback:
    """Add --json and --report, which arrive as `as_json` and `report`."""
    report = click.option(
        "--report", type=OUTPUT, metavar="FILE.html", help="Write a page with figures."
    )
    as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    return as_json(report(function))


_LAYOUT: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME", "help": "Table: the sheet's name or number."},
    "header": {"type": int, "metavar": "LINE", "help": "Table: the line of names; 0 for none."},
    "skip": {"type": int, "metavar": "LINES", "help": "Table: ignore this many lines at the top."},
    "last": {"type": int, "metavar": "LINE", "help": "Table: the last line of data."},
    "names": {"metavar": "A,B,...", "help": "Table: give the columns these names."},
    "separator": {"metavar": "CHAR", "help": "Table: what parts the cells; also tab or space."},
    "decimal": {"metavar": "CHAR", "help": "Table: the decimal mark, a point or a comma."},
    "dates": {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "Table: the order in a date."},
    "encoding": {"metavar": "NAME", "help": "Table: the text encoding, such as cp1250."},
}


def table_options(function: Callback) -> Callback:
    """Add the options of `read_table`. Those that were given arrive as the dict `layout`."""

    @functools.wraps(function)
    def gathered(**given: Any) -> Any:
        layout = {name: value for name in _LAYOUT if (value := given.pop(name)) is not None}
        return function(layout=layout, **given)

    decorated: Callback = gathered
    for name, settings in reversed(_LAYOUT.items()):
        decorated = click.option(f"--{name}", **settings)(decorated)
    return decorated
