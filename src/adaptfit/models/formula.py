"""Formulas to graphs, by a grammar of our own. Nothing in a formula is ever run as Python."""

import difflib
import functools
import math
import re
from typing import NamedTuple, NoReturn

from adaptfit.models.functions import FUNCTIONS, OPERATORS
from adaptfit.models.graph import Node, constant, symbol

MAX_CHARACTERS = 100_000
MAX_NESTING = 100

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[jJ]?)"
    r"|(?:(?:np|numpy|math|scipy\.special|special)\.)(?P<library>\w+)"
    r"|(?P<name>[^\W\d²³][^\W²³]*)"
    r"|`(?P<quoted>[^`]+)`"
    r"|(?P<sign>\*\*|[<>=!]=|\S)"
)
_TYPOGRAPHY = str.maketrans("−×·", "-**")
_LEVELS = (("<", "<=", ">", ">=", "==", "!="), ("+", "-"), ("*", "/"))
_LEVEL = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_CLOSING = {"(": ")", "[": "]"}
_LIBRARY_CONSTANTS = {"pi": math.pi, "e": math.e}


class Formula(NamedTuple):
    """An expression, and its names in order of appearance, with any that cancel out."""

    expression: Node
    names: tuple[str, ...]


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    """Read one expression. A name in backticks may hold any other character."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"the formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        )
    parser = _Parser(text)
    expression = parser.expression()
    parser.expect("")
    return Formula(expression, tuple(parser.names))


def split_equation(text: str) -> tuple[str | None, str]:
    """The two sides of "left = right". The left is None where there is no equals sign."""
    for token in _TOKEN.finditer(text):
        if token["sign"] == "=":
            return text[: token.start()].strip(), text[token.end() :].strip()
    return None, text.strip()


class _Token(NamedTuple):
    kind: str
    text: str
    place: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [_Token("sign", "", len(text))]
        for match in reversed(list(_TOKEN.finditer(text))):
            kind = str(match.lastgroup)
            word = match[kind].translate(_TYPOGRAPHY) if kind == "sign" else match[kind]
            self.tokens.append(_Token(kind, word, match.start()))
        self.names: dict[str, None] = {}
        self.depth = 0

    def expression(self, lowest: int = 0) -> Node:
        node = self.factor()
        while (level := _LEVEL.get(self.next_sign() or "", -1)) >= lowest:
            node = OPERATORS[self.tokens.pop().text](node, self.expression(level + 1))
            if level == 0 and self.next_sign() in _LEVELS[0]:
                self.fail("comparisons do not chain; write (a < x)*(x < b)")
        return node

    def factor(self) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"it is nested more than {MAX_NESTING} deep")
        if self.accept("-"):
            node = -self.factor()
        elif self.accept("+"):
            node = self.factor()
        else:
            node = self.atom()
            if self.accept("^") or self.accept("**"):
                node = node ** self.factor()
            elif self.next_sign() in ("²", "³"):
                node = node ** (2 if self.tokens.pop().text == "²" else 3)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        if self.next_sign() in _CLOSING:
            closing = _CLOSING[self.tokens.pop().text]
            node = self.expression()
            self.expect(closing)
            return node
        if self.next_sign() is not None:
            self.fail("a number, a name or a bracket is missing")
        token = self.tokens.pop()
        if token.kind == "number":
            return constant(complex(token.text))
        if token.kind != "quoted" and self.next_sign() in _CLOSING:
            return self.call(token)
        if token.kind == "library" or token[:2] == ("name", "pi"):
            if token.text not in _LIBRARY_CONSTANTS:
                self.fail(f"{token.text!r} is not a known constant", token)
            return constant(_LIBRARY_CONSTANTS[token.text])
        self.names[token.text] = None
        return symbol(token.text)

    def call(self, name: _Token) -> Node:
        if name.text not in FUNCTIONS:
            close = difflib.get_close_matches(name.text.lower(), FUNCTIONS, 1)
            hint = f"did you mean {close[0]}?" if close else "to multiply, write *"
            self.fail(f"{name.text!r} is not a known function; {hint}", name)
        closing = _CLOSING[self.tokens.pop().text]
        args = [self.expression()]
        while self.accept(","):
            args.append(self.expression())
        self.expect(closing)
        count, build = FUNCTIONS[name.text]
        if len(args) != count:
            self.fail(f"{name.text} takes {count} argument{'s' * (count > 1)}", name)
        try:
            return build(*args)
        except TypeError:
            self.fail(f"{name.text} takes no complex values", name)

    def next_sign(self) -> str | None:
        return self.tokens[-1].text if self.tokens[-1].kind == "sign" else None

    def accept(self, sign: str) -> bool:
        if found := self.next_sign() == sign:
            self.tokens.pop()
        return found

    def expect(self, sign: str) -> None:
        if self.accept(sign):
            return
        found = self.next_sign()
        if found is None or found in _CLOSING:
            self.fail(f"an operator such as * is missing before {self.tokens[-1].text[:40]!r}")
        self.fail(f"{found!r} is not allowed here" if found else f"{sign!r} is missing")

    def fail(self, reason: str, token: _Token | None = None) -> NoReturn:
        place = (token or self.tokens[-1]).place + 1
        raise ValueError(f"cannot read the formula at character {place}: {reason}")
