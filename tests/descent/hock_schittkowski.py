"""Problems from Hock and Schittkowski (1981), "Test examples for nonlinear programming codes".

Degenerate: 13 (no multipliers), 26, 30, 32, 46, 47, 49, 108. Rank-deficient: 55, and 61 at its
start. Badly scaled: 3, 19, 54, 64, 72, 74, 75, 106.
"""

from math import sqrt

import numpy as np

from tests.descent.problems import Problem, as_function

FREE, POSITIVE = (None, None), (0, None)
ROSENBROCK = "100*(x2-x1^2)^2+(1-x1)^2"


def hs(number, formula, start, best, eq=(), ineq=(), bounds=None, others=()):
    return Problem(
        f"HS{number}", formula, tuple(start), best, others, tuple(eq), tuple(ineq), bounds
    )


def power_flow(number, limit, best):
    return hs(
        number, "3*x1+1e-6*x1^3+2*x2+2e-6/3*x2^3", [0] * 4, best,
        ["1000*sin(-x3-0.25)+1000*sin(-x4-0.25)+894.8-x1",
         "1000*sin(x3-0.25)+1000*sin(x3-x4-0.25)+894.8-x2",
         "1000*sin(x4-0.25)+1000*sin(x4-x3-0.25)+1294.8"],
        [f"x4-x3+{limit}", f"x3-x4+{limit}"], [(0, 1200)] * 2 + [(-limit, limit)] * 2,
    )  # fmt: skip


SPHERE_5 = ["x1^2+x2^2+x3^2+x4^2+x5^2-10", "x2*x3-5*x4*x5", "x1^3+x2^3+1"]
QUADRATIC_5 = "(x2+x3-2)^2+(x4-1)^2+(x5-1)^2"
SEXTIC = "(x1-x2)^2+(x3-1)^2+(x4-1)^4+(x5-1)^6"

# fmt: off
PROBLEMS = [
    hs(1, ROSENBROCK, [-2, 1], 0, bounds=[FREE, (-1.5, None)]),
    hs(2, ROSENBROCK, [-2, 1], 0.0504261879, bounds=[FREE, (1.5, None)], others=(4.9412293,)),
    hs(3, "x2+1e-5*(x2-x1)^2", [10, 1], 0, bounds=[FREE, POSITIVE]),
    hs(4, "(x1+1)^3/3+x2", [1.125, 0.125], 8 / 3, bounds=[(1, None), POSITIVE]),
    hs(5, "sin(x1+x2)+(x1-x2)^2-1.5*x1+2.5*x2+1", [0, 0], -sqrt(3) / 2 - np.pi / 3,
       bounds=[(-1.5, 4), (-3, 3)]),
    hs(6, "(1-x1)^2", [-1.2, 1], 0, ["10*(x2-x1^2)"]),
    hs(7, "log(1+x1^2)-x2", [2, 2], -sqrt(3), ["(1+x1^2)^2+x2^2-4"]),
    hs(8, "0*x1-1", [2, 1], -1, ["x1^2+x2^2-25", "x1*x2-9"]),
    hs(9, "sin(pi*x1/12)*cos(pi*x2/16)", [0, 0], -0.5, ["4*x1-3*x2"]),
    hs(10, "x1-x2", [-10, 10], -1, ineq=["-3*x1^2+2*x1*x2-x2^2+1"]),
    hs(11, "(x1-5)^2+x2^2-25", [4.9, 0.1], -8.498464223, ineq=["x2-x1^2"]),
    hs(12, "0.5*x1^2+x2^2-x1*x2-7*x1-7*x2", [0, 0], -30, ineq=["25-4*x1^2-x2^2"]),
    hs(13, "(x1-2)^2+x2^2", [-2, -2], 1, ineq=["(1-x1)^3-x2"], bounds=[POSITIVE] * 2),
    hs(14, "(x1-2)^2+(x2-1)^2", [2, 2], 9 - 2.875 * sqrt(7), ["x1-2*x2+1"], ["1-0.25*x1^2-x2^2"]),
    hs(15, ROSENBROCK, [-2, 1], 306.5, ineq=["x1*x2-1", "x1+x2^2"], bounds=[(None, 0.5), FREE],
       others=(360.379767,)),
    hs(18, "0.01*x1^2+x2^2", [2, 2], 5, ineq=["x1*x2-25", "x1^2+x2^2-25"],
       bounds=[(2, 50), (0, 50)]),
    hs(19, "(x1-10)^3+(x2-20)^3", [20.1, 5.84], -6961.81381,
       ineq=["(x1-5)^2+(x2-5)^2-100", "82.81-(x2-5)^2-(x1-6)^2"], bounds=[(13, 100), (0, 100)]),
    hs(21, "0.01*x1^2+x2^2-100", [-1, -1], -99.96, ineq=["10*x1-x2-10"],
       bounds=[(2, 50), (-50, 50)]),
    hs(23, "x1^2+x2^2", [3, 1], 2, bounds=[(-50, 50)] * 2,
       ineq=["x1+x2-1", "x1^2+x2^2-1", "9*x1^2+x2^2-9", "x1^2-x2", "x2^2-x1"]),
    hs(24, "((x1-3)^2-9)*x2^3/(27*sqrt(3))", [1, 0.5], -1, bounds=[POSITIVE] * 2,
       ineq=["x1/sqrt(3)-x2", "x1+sqrt(3)*x2", "6-x1-sqrt(3)*x2"]),
    hs(26, "(x1-x2)^2+(x2-x3)^4", [-2.6, 2, 2], 0, ["(1+x2^2)*x1+x3^4-3"]),
    hs(27, "0.01*(x1-1)^2+(x2-x1^2)^2", [2, 2, 2], 0.04, ["x1+x3^2+1"]),
    hs(28, "(x1+x2)^2+(x2+x3)^2", [-4, 1, 1], 0, ["x1+2*x2+3*x3-1"]),
    hs(29, "-x1*x2*x3", [1, 1, 1], -16 * sqrt(2), ineq=["48-x1^2-2*x2^2-4*x3^2"]),
    hs(30, "x1^2+x2^2+x3^2", [1, 1, 1], 1, ineq=["x1^2+x2^2-1"],
       bounds=[(1, 10), (-10, 10), (-10, 10)]),
    hs(32, "(x1+3*x2+x3)^2+4*(x1-x2)^2", [0.1, 0.7, 0.2], 1, ["1-x1-x2-x3"], ["6*x2+4*x3-x1^3-3"],
       [POSITIVE] * 3),
    hs(33, "(x1-1)*(x1-2)*(x1-3)+x3", [0, 0, 3], sqrt(2) - 6,
       ineq=["x3^2-x1^2-x2^2", "x1^2+x2^2+x3^2-4"], bounds=[POSITIVE, POSITIVE, (0, 5)]),
    hs(34, "-x1", [0, 1.05, 2.9], -np.log(np.log(10)), ineq=["x2-exp(x1)", "x3-exp(x2)"],
       bounds=[(0, 100), (0, 100), (0, 10)]),
    hs(35, "9-8*x1-6*x2-4*x3+2*x1^2+2*x2^2+x3^2+2*x1*x2+2*x1*x3", [0.5] * 3, 1 / 9,
       ineq=["3-x1-x2-2*x3"], bounds=[POSITIVE] * 3),
    hs(37, "-x1*x2*x3", [10] * 3, -3456, ineq=["72-x1-2*x2-2*x3", "x1+2*x2+2*x3"],
       bounds=[(0, 42)] * 3),
    hs(39, "-x1", [2] * 4, -1, ["x2-x1^3-x3^2", "x1^2-x2-x4^2"]),
    hs(40, "-x1*x2*x3*x4", [0.8] * 4, -0.25, ["x1^3+x2^2-1", "x1^2*x4-x3", "x4^2-x2"]),
    hs(43, "x1^2+x2^2+2*x3^2+x4^2-5*x1-5*x2-21*x3+7*x4", [0] * 4, -44,
       ineq=["8-x1^2-x2^2-x3^2-x4^2-x1+x2-x3+x4", "10-x1^2-2*x2^2-x3^2-2*x4^2+x1+x4",
             "5-2*x1^2-x2^2-x3^2-2*x1+x2+x4"]),
    hs(46, SEXTIC, [sqrt(0.5), 1.75, 0.5, 2, 2], 0, ["x1^2*x4+sin(x4-x5)-1", "x2+x3^4*x4^2-2"]),
    # The published value, 0, is at a point of inflection. A lower minimum lies beyond it.
    hs(47, "(x1-x2)^2+(x2-x3)^3+(x3-x4)^4+(x4-x5)^4", [2, sqrt(2), -1, 2 - sqrt(2), 0.5], 0,
       ["x1+x2^2+x3^3-3", "x2-x3^2+x4-1", "x1*x5-1"]),
    hs(49, SEXTIC, [10, 7, 2, -3, 0.8], 0, ["x1+x2+x3+4*x4-7", "x3+5*x5-6"]),
    hs(52, f"(4*x1-x2)^2+{QUADRATIC_5}", [2] * 5, 1859 / 349, ["x1+3*x2", "x3+x4-2*x5", "x2-x5"]),
    hs(54, "-exp(-(((x1-1e4)^2/6.4e7+(x1-1e4)*(x2-1)/2e4+(x2-1)^2)/0.96+(x3-2e6)^2/4.9e13"
       "+(x4-10)^2/2.5e3+(x5-1e-3)^2/2.5e-3+(x6-1e8)^2/2.5e17)/2)",
       [6e3, 1.5, 4e6, 2, 3e-3, 5e7], -np.exp(-27 / 280), ["x1+4e3*x2-1.76e4"],
       bounds=[(0, 2e4), (-10, 10), (0, 1e7), (0, 20), (-1, 1), (0, 2e8)]),
    hs(55, "x1+2*x2+4*x5+exp(x1*x4)", [1, 2, 0, 0, 0, 2], 19 / 3,
       ["x1+2*x2+5*x5-6", "x1+x2+x3-3", "x4+x5+x6-2", "x1+x4-1", "x2+x5-2", "x3+x6-2"],
       bounds=[(0, 1), POSITIVE, POSITIVE, (0, 1), POSITIVE, POSITIVE], others=(20 / 3,)),
    hs(61, "4*x1^2+2*x2^2+2*x3^2-33*x1+16*x2-24*x3", [0] * 3, -143.6461422,
       ["3*x1-2*x2^2-7", "4*x1-x3^2-11"]),
    hs(63, "1000-x1^2-2*x2^2-x3^2-x1*x2-x1*x3", [2] * 3, 961.7151721,
       ["8*x1+14*x2+7*x3-56", "x1^2+x2^2+x3^2-25"], bounds=[POSITIVE] * 3),
    hs(64, "5*x1+50000/x1+20*x2+72000/x2+10*x3+144000/x3", [1] * 3, 6299.842428,
       ineq=["1-4/x1-32/x2-120/x3"], bounds=[(1e-5, None)] * 3),
    hs(65, "(x1-x2)^2+(x1+x2-10)^2/9+(x3-5)^2", [-5, 5, 0], 0.9535288567,
       ineq=["48-x1^2-x2^2-x3^2"], bounds=[(-4.5, 4.5), (-4.5, 4.5), (-5, 5)]),
    hs(71, "x1*x4*(x1+x2+x3)+x3", [1, 5, 5, 1], 17.0140173, ["x1^2+x2^2+x3^2+x4^2-40"],
       ["x1*x2*x3*x4-25"], [(1, 5)] * 4),
    hs(72, "1+x1+x2+x3+x4", [1] * 4, 727.67937,
       ineq=["0.0401-4/x1-2.25/x2-1/x3-0.25/x4", "0.010085-0.16/x1-0.36/x2-0.64/x3-0.64/x4"],
       bounds=[(0.001, (5 - i) * 1e5) for i in range(1, 5)]),
    power_flow(74, 0.55, 5126.4981),
    power_flow(75, 0.48, 5174.4129),
    hs(77, f"(x1-1)^2+{SEXTIC}", [2] * 5, 0.24150513,
       ["x1^2*x4+sin(x4-x5)-2*sqrt(2)", "x2+x3^4*x4^2-8-sqrt(2)"]),
    hs(78, "x1*x2*x3*x4*x5", [-2, 1.5, 2, -1, -1], -2.91970041, SPHERE_5),
    hs(80, "exp(x1*x2*x3*x4*x5)", [-2, 2, 2, -1, -1], 0.0539498478, SPHERE_5,
       bounds=[(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3),
    hs(100, "(x1-10)^2+5*(x2-12)^2+x3^4+3*(x4-11)^2+10*x5^6+7*x6^2+x7^4-4*x6*x7-10*x6-8*x7",
       [1, 2, 0, 4, 0, 1, 1], 680.6300573,
       ineq=["127-2*x1^2-3*x2^4-x3-4*x4^2-5*x5", "282-7*x1-3*x2-10*x3^2-x4+x5",
             "196-23*x1-x2^2-6*x6^2+8*x7", "-4*x1^2-x2^2+3*x1*x2-2*x3^2-5*x6+11*x7"]),
    # The book gives 7049.330923, which is not quite the minimum.
    hs(106, "x1+x2+x3", [5000, 5000, 5000, 200, 350, 150, 225, 425], 7049.248021,
       ineq=["1-0.0025*(x4+x6)", "1-0.0025*(x5+x7-x4)", "1-0.01*(x8-x5)",
             "x1*x6-833.33252*x4-100*x1+83333.333", "x2*x7-1250*x5-x2*x4+1250*x4",
             "x3*x8-1250000-x3*x5+2500*x5"],
       bounds=[(100, 1e4)] + [(1e3, 1e4)] * 2 + [(10, 1e3)] * 5),
    hs(108, "-0.5*(x1*x4-x2*x3+x3*x9-x5*x9+x5*x8-x6*x7)", [1] * 9, -sqrt(3) / 2,
       ineq=["1-x3^2-x4^2", "1-x9^2", "1-x5^2-x6^2", "1-x1^2-(x2-x9)^2", "1-(x1-x5)^2-(x2-x6)^2",
             "1-(x1-x7)^2-(x2-x8)^2", "1-(x3-x5)^2-(x4-x6)^2", "1-(x3-x7)^2-(x4-x8)^2",
             "1-x7^2-(x8-x9)^2", "x1*x4-x2*x3", "x3*x9", "-x5*x9", "x5*x8-x6*x7"],
       bounds=[FREE] * 8 + [POSITIVE], others=(-0.674981,)),
    hs(113, "x1^2+x2^2+x1*x2-14*x1-16*x2+(x3-10)^2+4*(x4-5)^2+(x5-3)^2+2*(x6-1)^2+5*x7^2"
       "+7*(x8-11)^2+2*(x9-10)^2+(x10-7)^2+45", [2, 3, 5, 5, 1, 2, 7, 3, 6, 10], 24.3062091,
       ineq=["105-4*x1-5*x2+3*x7-9*x8", "-10*x1+8*x2+17*x7-2*x8", "8*x1-2*x2-5*x9+2*x10+12",
             "120-3*(x1-2)^2-4*(x2-3)^2-2*x3^2+7*x4", "40-5*x1^2-8*x2-(x3-6)^2+2*x4",
             "30-0.5*(x1-8)^2-2*(x2-4)^2-3*x5^2+x6", "-x1^2-2*(x2-2)^2+2*x1*x2-14*x5+6*x6",
             "3*x1-6*x2-12*(x9-8)^2+7*x10"]),
]
# fmt: on


def judge(problem, x):
    """ "solved" to 1e-6 in value and constraints, at another "local" minimum, or "wrong"."""
    value = as_function(problem.formula)(x)
    broken = [abs(as_function(text)(x)) for text in problem.eq]
    broken += [-as_function(text)(x) for text in problem.ineq]
    if not max(broken, default=0) <= 1e-6:
        return "wrong"
    if value <= problem.best + 1e-6 * max(1, abs(problem.best)):
        return "solved"
    return "local" if np.isclose(value, problem.others, 1e-6, 1e-6).any() else "wrong"
