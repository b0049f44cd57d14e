"""The 35 problems of Moré, Garbow and Hillstrom (1981), "Testing unconstrained optimization
software", each a sum of squared residuals."""

import math

import numpy as np

from tests.descent.problems import Problem

BARD = [.14, .18, .22, .25, .29, .32, .35, .39, .37, .58, .73, .96, 1.34, 2.10, 4.39]  # fmt: skip
GAUSSIAN = [0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521, 0.3989]
MEYER = [
    34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820,
    3307, 2872,
]  # fmt: skip
KOWALIK = [0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246]
KOWALIK_RATES = [4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625]
OSBORNE_1 = [
    844, 908, 932, 936, 925, 908, 881, 850, 818, 784, 751, 718, 685, 658, 628, 603, 580, 558, 538,
    522, 506, 490, 478, 467, 457, 448, 438, 431, 424, 420, 414, 411, 406,
]  # fmt: skip
OSBORNE_2 = [
    1366, 1191, 1112, 1013, 991, 885, 831, 847, 786, 725, 746, 679, 608, 655, 616, 606, 602, 626,
    651, 724, 649, 649, 694, 644, 624, 661, 612, 558, 533, 495, 500, 423, 395, 375, 372, 391, 396,
    405, 428, 429, 523, 562, 607, 653, 672, 708, 633, 668, 645, 632, 591, 559, 597, 625, 739, 710,
    729, 720, 636, 581, 428, 292, 162, 98, 54,
]  # fmt: skip


def squares(name, residuals, start, best=0.0, *others):
    return Problem(name, " + ".join(f"({r})^2" for r in residuals), tuple(start), best, others)


def total(terms):
    return "(" + ("+".join(terms) or "0") + ")"


def upto(count):
    return range(1, count + 1)


def rosenbrock(name, n):
    pairs = [(f"10*(x{i + 1}-x{i}^2)", f"1-x{i}") for i in range(1, n, 2)]
    return squares(name, sum(pairs, ()), [-1.2, 1] * (n // 2))


def powell_singular(name, n):
    residuals = []
    for first in range(1, n, 4):
        a, b, c, d = (f"x{first + k}" for k in range(4))
        residuals += [f"{a}+10*{b}", f"sqrt(5)*({c}-{d})"]
        residuals += [f"({b}-2*{c})^2", f"sqrt(10)*({a}-{d})^2"]
    return squares(name, residuals, [3, -1, 0, 1] * (n // 4))


def gulf():
    for t in np.arange(1, 21) / 100:
        yield f"exp(-abs({25 + (-50 * math.log(t)) ** (2 / 3)}-x2)^x3/x1)-{t}"


def box_3d():
    for t in np.arange(1, 11) / 10:
        yield f"exp(-{t}*x1)-exp(-{t}*x2)-x3*{math.exp(-t) - math.exp(-10 * t)}"


def brown_dennis():
    for t in np.arange(1, 21) / 5:
        yield f"(x1+{t}*x2-exp({t}))^2+(x3+x4*sin({t})-cos({t}))^2"


def biggs():
    for t in np.arange(1, 14) / 10:
        y = math.exp(-t) - 5 * math.exp(-10 * t) + 3 * math.exp(-4 * t)
        yield f"x3*exp(-{t}*x1)-x4*exp(-{t}*x2)+x6*exp(-{t}*x5)-({y})"


def osborne_2():
    for i, y in enumerate(OSBORNE_2):
        peaks = total(f"x{k}*exp(-({i / 10}-x{k + 7})^2*x{k + 4})" for k in (2, 3, 4))
        yield f"{y / 1000}-x1*exp(-{i / 10}*x5)-{peaks}"


def watson(n):
    for i in upto(29):
        slope = total(f"x{j}*({j - 1}*({i}/29)^{j - 2})" for j in range(2, n + 1))
        yield f"{slope}-{total(f'x{j}*({i}/29)^{j - 1}' for j in upto(n))}^2-1"
    yield from ("x1", "x2-x1^2-1")


def penalty_2(n):
    yield "x1-0.2"
    for i in range(2, n + 1):
        yield f"sqrt(1e-5)*(exp(x{i}/10)+exp(x{i - 1}/10)-exp({i}/10)-exp({i - 1}/10))"
        yield f"sqrt(1e-5)*(exp(x{i}/10)-exp(-0.1))"
    yield total(f"{n - j + 1}*x{j}^2" for j in upto(n)) + "-1"


def variably_dimensioned(n):
    weighted = total(f"{j}*(x{j}-1)" for j in upto(n))
    return [f"x{i}-1" for i in upto(n)] + [weighted, f"{weighted}^2"]


def trigonometric(n):
    cosines = total(f"cos(x{j})" for j in upto(n))
    return [f"{n}-{cosines}+{i}*(1-cos(x{i}))-sin(x{i})" for i in upto(n)]


def brown_almost_linear(n):
    names = [f"x{j}" for j in upto(n)]
    return [f"{name}+{total(names)}-{n + 1}" for name in names[:-1]] + ["*".join(names) + "-1"]


def padded(i, n):
    return f"x{i}" if 1 <= i <= n else "0"


def boundary_value(n):
    for i in upto(n):
        cube = f"(x{i}+{i}/{n + 1}+1)^3/{2 * (n + 1) ** 2}"
        yield f"2*x{i}-{padded(i - 1, n)}-{padded(i + 1, n)}+{cube}"


def integral_equation(n):
    for i in upto(n):
        weights = {j: min(i, j) * (n + 1 - max(i, j)) for j in upto(n)}
        terms = total(f"{w}*(x{j}+{j + n + 1}/{n + 1})^3" for j, w in weights.items())
        yield f"x{i}+{terms}/{2 * (n + 1) ** 3}"


def broyden_banded(n):
    for i in upto(n):
        band = total(f"x{j}*(1+x{j})" for j in upto(n) if j != i and i - 5 <= j <= i + 1)
        yield f"x{i}*(2+5*x{i}^2)+1-{band}"


def linear_full_rank(n, m):
    return [f"{padded(i, n)}-2/{m}*{total(f'x{j}' for j in upto(n))}-1" for i in upto(m)]


def rank_one(columns, rows):
    return [f"{i}*{total(f'{j}*x{j}' for j in columns)}-1" for i in rows]


def chebyquad(n):
    for i in upto(n):
        coefficients = np.polynomial.chebyshev.cheb2poly(np.eye(i + 1)[i])
        terms = (
            f"({c:g})*(2*x{j}-1)^{k}" for j in upto(n) for k, c in enumerate(coefficients) if c
        )
        yield f"{total(terms)}/{n}+{0 if i % 2 else 1 / (i * i - 1)}"


ARCH = [i / 11 * (i / 11 - 1) for i in upto(10)]

# fmt: off
PROBLEMS = [
    rosenbrock("Rosenbrock", 2),
    squares("Freudenstein-Roth", ["-13+x1+((5-x2)*x2-2)*x2", "-29+x1+((x2+1)*x2-14)*x2"],
            [0.5, -2], 0, 48.98425),
    squares("Powell badly scaled", ["1e4*x1*x2-1", "exp(-x1)+exp(-x2)-1.0001"], [0, 1]),
    squares("Brown badly scaled", ["x1-1e6", "x2-2e-6", "x1*x2-2"], [1, 1]),
    squares("Beale", [f"{y}-x1*(1-x2^{i})" for i, y in enumerate((1.5, 2.25, 2.625), 1)], [1, 1]),
    squares("Jennrich-Sampson", [f"2+2*{i}-exp({i}*x1)-exp({i}*x2)" for i in upto(10)],
            [0.3, 0.4], 124.362),
    squares("helical valley",
            ["10*(x3-10*(atan(x2/x1)/(2*pi)+0.5*(x1<0)))", "10*(sqrt(x1^2+x2^2)-1)", "x3"],
            [-1, 0, 0]),
    squares("Bard",
            [f"{y}-x1-{i}/({16 - i}*x2+{min(i, 16 - i)}*x3)" for i, y in enumerate(BARD, 1)],
            [1, 1, 1], 8.21487e-3),
    squares("Gaussian", [f"x1*exp(-x2*({i / 2}-x3)^2/2)-{GAUSSIAN[7 - abs(i)]}"
                         for i in range(-7, 8)], [0.4, 1, 0], 1.12793e-8),
    squares("Meyer", [f"x1*exp(x2/({45 + 5 * i}+x3))-{y}" for i, y in enumerate(MEYER, 1)],
            [0.02, 4000, 250], 87.9458),
    squares("Gulf", gulf(), [5, 2.5, 0.15]),
    squares("Box 3D", box_3d(), [0, 10, 20]),
    powell_singular("Powell singular", 4),
    squares("Wood", ["10*(x2-x1^2)", "1-x1", "sqrt(90)*(x4-x3^2)", "1-x3", "sqrt(10)*(x2+x4-2)",
                     "(x2-x4)/sqrt(10)"], [-3, -1, -3, -1]),
    squares("Kowalik-Osborne", [f"{y}-x1*({u}^2+{u}*x2)/({u}^2+{u}*x3+x4)"
                                for y, u in zip(KOWALIK, KOWALIK_RATES, strict=True)],
            [0.25, 0.39, 0.415, 0.39], 3.07505e-4),
    squares("Brown-Dennis", brown_dennis(), [25, 5, -5, -1], 85822.2),
    squares("Osborne 1", [f"{y / 1000}-x1-x2*exp(-{10 * i}*x4)-x3*exp(-{10 * i}*x5)"
                          for i, y in enumerate(OSBORNE_1)],
            [0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5),
    squares("Biggs EXP6", biggs(), [1, 2, 1, 1, 1, 1], 0, 5.65565e-3),
    squares("Osborne 2", osborne_2(), [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5],
            4.01377e-2),
    squares("Watson", watson(9), [0] * 9, 1.39976e-6),
    rosenbrock("extended Rosenbrock", 10),
    powell_singular("extended Powell singular", 12),
    squares("penalty 1", [f"sqrt(1e-5)*(x{i}-1)" for i in upto(10)]
            + [total(f"x{i}^2" for i in upto(10)) + "-0.25"], upto(10), 7.08765e-5),
    squares("penalty 2", penalty_2(10), [0.5] * 10, 2.93660e-4),
    squares("variably dimensioned", variably_dimensioned(10), [1 - j / 10 for j in upto(10)]),
    # The local minimum is not in the paper; descent from the standard start usually ends there.
    squares("trigonometric", trigonometric(10), [0.1] * 10, 0, 2.79506e-5),
    squares("Brown almost linear", brown_almost_linear(10), [0.5] * 10, 0, 1),
    squares("boundary value", boundary_value(10), ARCH),
    squares("integral equation", integral_equation(10), ARCH),
    squares("Broyden tridiagonal",
            [f"(3-2*x{i})*x{i}-{padded(i - 1, 10)}-2*{padded(i + 1, 10)}+1" for i in upto(10)],
            [-1] * 10),
    squares("Broyden banded", broyden_banded(10), [-1] * 10),
    squares("linear, full rank", linear_full_rank(10, 20), [1] * 10, 10),
    squares("linear, rank 1", rank_one(upto(10), upto(20)), [1] * 10, 380 / 82),
    squares("linear, rank 1 with zeros", ["0*x1-1", *rank_one(range(2, 10), upto(18)), "0*x10-1"],
            [1] * 10, 454 / 74),
    squares("Chebyquad", chebyquad(8), [j / 9 for j in upto(8)], 3.51687e-3),
]
# fmt: on


def is_solved(problem, value):
    """Whether `value` is one of the minima, to the six digits published or below 1e-10."""
    return any(abs(value - best) <= 1e-5 * best + 1e-10 for best in (problem.best, *problem.others))
