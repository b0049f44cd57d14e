"""Exact derivatives of graphs, and which names enter them linearly."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from adaptfit.models.graph import ONE, ZERO, Node, Operand, apply, dependents, symbol, walk


def _digamma(a: Node) -> Node:
    # ψ(a) = ψ(a + 16) − Σ 1/(a + k), and the asymptotic series has converged by then.
    far = a + 16
    series = ZERO
    for coefficient in (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / far**2
    return apply("log", far) - 0.5 / far - series - sum((1 / (a + k) for k in range(16)), ZERO)


def _power(f: Node, a: Node, b: Node) -> tuple[Operand, ...]:
    return b * a ** (b - 1) if b.op == "constant" else b * f / a, f * apply("log", a)


def _choice(condition: Node) -> tuple[Operand, ...]:
    return condition, 1 - condition


# Given the result f and the arguments, the partial derivative by each argument.
_PARTIALS: dict[str, Callable[..., tuple[Operand, ...]]] = {
    "add": lambda f, a, b: (1, 1),
    "sub": lambda f, a, b: (1, -1),
    "mul": lambda f, a, b: (b, a),
    "div": lambda f, a, b: (1 / b, -f * (1 / b)),
    "neg": lambda f, a: (-1,),
    "pow": _power,
    "exp": lambda f, a: (f,),
    "expm1": lambda f, a: (apply("exp", a),),
    "log": lambda f, a: (1 / a,),
    "log1p": lambda f, a: (1 / (1 + a),),
    "sqrt": lambda f, a: (0.5 / f,),
    "sin": lambda f, a: (apply("cos", a),),
    "cos": lambda f, a: (-apply("sin", a),),
    "tan": lambda f, a: (1 + f**2,),
    "asin": lambda f, a: (1 / apply("sqrt", 1 - a**2),),
    "acos": lambda f, a: (-1 / apply("sqrt", 1 - a**2),),
    "atan": lambda f, a: (1 / (1 + a**2),),
    "atan2": lambda f, a, b: (b / (a**2 + b**2), -a / (a**2 + b**2)),
    "sinh": lambda f, a: (apply("cosh", a),),
    "cosh": lambda f, a: (apply("sinh", a),),
    "tanh": lambda f, a: (1 / apply("cosh", a) ** 2,),
    "asinh": lambda f, a: (1 / apply("sqrt", a**2 + 1),),
    "acosh": lambda f, a: (1 / apply("sqrt", a**2 - 1),),
    "atanh": lambda f, a: (1 / (1 - a**2),),
    # A one-sided slope at the kink, so that a start of 0 is not taken for a stationary point.
    "fabs": lambda f, a: (apply("where", apply("lt", a, 0), -1, 1),),
    "erf": lambda f, a: (2 / math.sqrt(math.pi) * apply("exp", -(a**2)),),
    "erfc": lambda f, a: (-2 / math.sqrt(math.pi) * apply("exp", -(a**2)),),
    "lgamma": lambda f, a: (_digamma(a),),
    "min": lambda f, a, b: _choice(apply("le", a, b)),
    "max": lambda f, a, b: _choice(apply("le", b, a)),
    "where": lambda f, condition, a, b: (0, *_choice(apply("where", condition, 1, 0))),
    "guard": lambda f, a: (1,),
    "floor": lambda f, a: (0,),
    "lt": lambda f, a, b: (0, 0),
    "le": lambda f, a, b: (0, 0),
    "eq": lambda f, a, b: (0, 0),
}


def gradient(root: Node, names: Sequence[str]) -> list[Node]:
    """The derivative of a real expression by each name, at a few times its cost in all.

    The chain rule gives 0·∞ where the expression itself is flat and finite: x^a at x = 0, a
    saturated logistic, the branch of `where` not taken. Each such path counts as 0.
    """
    order = walk([root])
    varying = dependents(order, names)
    paths: dict[Node, list[Node]] = defaultdict(list, {root: [ONE]})
    for node in reversed(order):
        if node.args and node in varying:
            outer = paths[node][0] if len(paths[node]) == 1 else _guarded_sum(paths[node])
            for arg, partial in zip(node.args, _PARTIALS[node.op](node, *node.args), strict=True):
                if arg in varying:
                    paths[arg].append(outer * partial)
    return [_guarded_sum(paths[symbol(name)]) for name in names]


def _guarded_sum(terms: Sequence[Node]) -> Node:
    return sum((apply("guard", term) for term in terms), ZERO)


def is_linear(root: Node, names: Sequence[str]) -> bool:
    """Whether the expression is f₀ + Σ name·fᵢ, with none of `names` in any f."""
    order = walk([root])
    varying = dependents(order, names)
    for node in order:
        uses = [arg in varying for arg in node.args]
        if any(uses) and not (
            node.op in ("add", "sub", "neg", "real", "imag")
            or (node.op == "mul" and not all(uses))
            or (node.op == "div" and not uses[1])
            or (node.op == "where" and not uses[0])
        ):
            return False
    return True


def linear_names(root: Node, names: Sequence[str]) -> list[str]:
    """Names that enter linearly all together. Of a and b in a*b*x, the earlier is taken."""
    chosen: list[str] = []
    for name in names:
        if is_linear(root, [*chosen, name]):
            chosen.append(name)
    return chosen
