"""Options that are written NAME=VALUE or NAME=LOW:HIGH."""

import re
from collections.abc import Sequence

from adaptfit.models.formula import parse


def read_pairs(option: str, words: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """The text given for each name. One word may hold several pairs, as in "a=1,b=2"."""
    pairs = {}
    for item in (item for word in words for item in re.split(r",(?=[^,]*=|\s*$)", word) if item):
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals or name not in names or name in pairs:
            choices = ", ".join(names[:20])
            raise ValueError(
                f"cannot use {option} {item.strip()}: give NAME=... once for any of {choices}"
            )
        pairs[name] = text
    return pairs


def read_range(text: str) -> tuple[float | None, ...]:
    if text.count(":") != 1:
        raise ValueError(f"write a range as LOW:HIGH, not {text!r}")
    return tuple(read_number(end) if end.strip() else None for end in text.split(":"))


def read_number(text: str) -> float:
    """A number, or a constant formula such as 2*pi."""
    if text.strip().lstrip("+-") == "inf":
        return float(text)
    try:
        node = parse(text).expression
        if node.op == "constant":
            return float(node.value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{text!r} is not a number")
