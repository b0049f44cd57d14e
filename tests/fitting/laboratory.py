"""Made-up measurements of the kinds that laboratories fit, each with its true parameters.

In `truth`, X and Y are the random units of x and y, and each `u` is a new number from 0 to 1.
"""

# One problem to a line reads best as a table.
# ruff: noqa: E501

import re
from typing import NamedTuple

import numpy as np

from adaptfit.models.formula import parse
from adaptfit.models.graph import evaluate


class Case(NamedTuple):
    formula: str
    columns: dict
    y: np.ndarray
    truth: dict
    sigma: np.ndarray | None


def even(low, high, count):
    return lambda rng, more: {"x": np.linspace(low, high, count * more)}


def decades(low, high, count):
    return lambda rng, more: {"x": np.geomspace(low, high, count * more)}


def uneven(low, high, count):
    return lambda rng, more: {"x": rng.uniform(low, high, count * more)}


def doses(low, high, count):
    return lambda rng, more: {"x": np.repeat([0, *np.geomspace(low, high, count)], 3 * more)}


def grid(x, z):
    def columns(rng, more):
        return dict(
            zip("xz", np.repeat(np.reshape(np.meshgrid(x, z), (2, -1)), more, 1), strict=True)
        )

    return columns


def peaks(shape, count, gap, width, base="", base_truth="", start=10):
    formula = " + ".join(shape.replace("#", str(k)) for k in range(1, count + 1)) + base
    truth = " ".join(
        f"a{k}=(1+3*u)*Y m{k}=({start + gap * k}+{gap}*0.3*u)*X w{k}={width}*(0.7+0.6*u)*X"
        for k in range(1, count + 1)
    )
    return (
        formula,
        f"{truth} {base_truth}",
        even(0, 2 * start + gap * (count + 1), 80 * count),
        0.005,
    )


GAUSS = "a#*exp(-(x-m#)^2/(2*w#^2))"
LORENTZ = "a#*w#^2/((x-m#)^2+w#^2)"
VOIGT = "a#*(f/(1+((x-m#)/w#)^2) + (1-f)*exp(-log(2)*((x-m#)/w#)^2))"
RING = "a#*exp(-x/t#)*sin(2*pi*f#*x + p#)"

# name: formula, truth, columns, noise against the curve's range (or, if negative, each value)
KINDS = {
    "peaks": {
        "one": peaks(GAUSS, 1, 5, 2, " + c", "c=u*Y"),
        "shoulder": peaks(GAUSS, 2, 4, 2),
        "three on a slope": peaks(GAUSS, 3, 5, 2, " + c + d*x", "c=u*Y d=0.02*u*Y/X"),
        "five": peaks(GAUSS, 5, 5, 2, " + c", "c=Y"),
        "eight": peaks(GAUSS, 8, 6, 2, " + c + d*x", "c=Y d=0.01*Y/X"),
        "four on a decay": peaks(GAUSS, 4, 6, 2, " + c*exp(-x/t)", "c=5*Y t=(10+20*u)*X"),
        "lorentzians": peaks(LORENTZ, 4, 3, 1, " + c", "c=Y"),
        "narrow lines": peaks(LORENTZ, 6, 20, 0.5, " + c + d*x + e*x^2", "c=Y d=0.02*Y/X e=-1e-4*Y/X^2"),
        "pseudo-voigt": peaks(VOIGT, 3, 4, 1.5, " + c", "c=Y f=0.2+0.6*u"),
        "by area": ("a/(s*sqrt(2*pi))*exp(-0.5*((x-m)/s)^2) + b/pi*g/((x-n)^2+g^2) + c", "a=9*X*Y s=(2+u)*X m=(1575+9*u)*X b=20*X*Y g=(3+3*u)*X n=(1590+5*u)*X c=Y", even(1500, 1700, 400), 0.01),
        "dips": ("(c + d*x)*(1 - a/(1+((x-m)/w)^2) - b/(1+((x-n)/v)^2))", "c=Y d=1e-3*Y/X a=0.02+0.1*u m=(2860+4*u)*X w=3*X b=0.05 n=(2872+9*u)*X v=4*X", even(2800, 2950, 300), 0.01),
        "absorption": ("c*exp(-a*exp(-((x-m)/w)^2) - b*exp(-((x-n)/v)^2))", "c=Y a=1+2*u m=(588.9+0.2*u)*X w=0.15*X b=0.5+u n=589.6*X v=0.2*X", even(587, 592, 300), 0.01),
        "tailing": ("a*exp(s^2/(2*t^2) - (x-m)/t)*erfc((s/t - (x-m)/s)/sqrt(2)) + c", "a=Y s=(0.1+0.1*u)*X t=(0.2+0.4*u)*X m=(4+2*u)*X c=0.1*Y", even(2, 10, 300), 0.01),
        "log-normal": ("a*exp(-log(x/m)^2/(2*s^2)) + b*exp(-log(x/n)^2/(2*r^2))", "a=Y m=(20+20*u)*X s=0.4 b=(0.3+u)*Y n=(100+99*u)*X r=0.5", decades(1, 2000, 80), 0.01),
        "fano": ("a*(q + (x-m)/g)^2/(1 + ((x-m)/g)^2) + c", "a=Y q=4*u-2.5 m=(518+4*u)*X g=(1+2*u)*X c=Y", even(480, 560, 200), 0.01),
        "doublet": ("a*(exp(-((x-m)/w)^2) + 0.5*exp(-((x-m-d)/w)^2)) + c", "a=Y m=(83+u)*X d=(2+2*u)*X w=0.8*X c=Y", even(78, 94, 160), 0.02),
        "spot": ("a*exp(-((x-m)^2 + (z-n)^2)/(2*s^2)) + b*exp(-((x-p)^2 + (z-q)^2)/(2*r^2)) + c", "a=Y m=(9+9*u)*X n=9+9*u s=2*X b=0.6*Y p=(20+9*u)*X q=15+9*u r=3*X c=Y", grid(np.arange(40.0), np.arange(40.0)), 0.02),
    },
    "oscillations": {
        "sine": ("a*sin(w*x + p) + c", "a=Y w=(1+25*u)/X p=6*u c=3*Y", even(0, 20, 200), 0.1),
        "uneven sine": ("a*sin(2*pi*x/T + p) + c", "a=Y T=(2+9*u)*X p=6*u c=9*Y", uneven(58000, 58400, 150), 0.05),
        "ring-down": ("a*exp(-x/t)*cos(2*pi*f*x + p) + c", "a=Y t=(1+5*u)*X f=(1+9*u)/X p=6*u c=Y", even(0, 20, 1000), 0.02),
        "heavy damping": ("a*exp(-z*w*x)*sin(w*sqrt(1-z^2)*x + p)", "a=Y z=0.1+0.5*u w=(2+3*u)/X p=6*u", even(0, 10, 200), 0.01),
        "step response": ("K*(1 - exp(-z*w*x)*(cos(w*sqrt(1-z^2)*x) + z/sqrt(1-z^2)*sin(w*sqrt(1-z^2)*x)))", "K=Y z=0.05+0.5*u w=(2+5*u)/X", even(0, 10, 200), 0.01),
        "beats": (RING.replace("#", "1") + " + " + RING.replace("#", "2"), "a1=Y t1=4*X f1=3/X p1=6*u a2=(0.3+u)*Y t2=7*X f2=(3.1+0.3*u)/X p2=6*u", even(0, 12, 500), 0.01),
        "three modes": (" + ".join(RING.replace("#", k) for k in "123"), "a1=Y t1=4*X f1=(1+u)/X p1=6*u a2=0.5*Y t2=2*X f2=(3+2*u)/X p2=6*u a3=0.3*Y t3=X f3=(7+5*u)/X p3=6*u", even(0, 10, 800), 0.005),
        "on a drift": ("a*exp(-(x/t)^2)*cos(w*x + p) + b*exp(-x/s) + c", "a=0.2*Y t=(3+3*u)*X w=(5+9*u)/X p=6*u b=3*Y s=(2+3*u)*X c=Y", even(0, 10, 300), 0.005),
        "rabi": ("a*sin(w*x/2)^2*exp(-x/t) + c", "a=Y w=(3+9*u)/X t=8*X c=0.1*Y", even(0, 10, 120), 0.03),
        "harmonics": ("a*sin(w*x+p) + b*sin(2*w*x+q) + d*sin(3*w*x+r)", "a=0.4*Y b=Y d=0.6*Y w=(2+4*u)/X p=6*u q=6*u r=6*u", even(0, 30, 500), 0.03),
        "chirp": ("a*sin(w*x + k*x^2 + p)", "a=Y w=(3+3*u)/X k=(0.05+0.2*u)/X^2 p=6*u", even(0, 10, 300), 0.03),
        "seasons": ("a + b*(x-2000) + c*(x-2000)^2 + d*sin(2*pi*(x-t)/T)", "a=370 b=1.8 c=0.012 d=3 t=u T=1", even(1960, 2020, 720), 0.004),
        "slit": ("a*sinc((x-m)/w)^2 + c", "a=Y m=(2*u-1)*X w=(0.5+u)*X c=0.02*Y", even(-6, 6, 250), 0.005),
        "two slits": ("a*sinc((x-m)/w)^2*cos(k*(x-m))^2 + c", "a=Y m=(u-0.5)*X w=(2+u)*X k=(4+4*u)/X c=0.02*Y", even(-6, 6, 500), 0.01),
        "resonance": ("a/sqrt((w^2-x^2)^2 + (g*x)^2)", "a=Y*X^2 w=(20+50*u)*X g=(1+4*u)*X", even(1, 100, 200), 0.01),
        "etalon": ("a/(1 + F*sin(k*x + p)^2)", "a=Y F=3+30*u k=(1+2*u)/X p=3*u", even(0, 10, 400), 0.01),
    },
    "doses": {
        "four-parameter": ("b + (t-b)/(1 + (x/c)^h)", "b=0.1*Y t=Y c=10^(2*u-8)*X h=0.6+2*u", doses(1e-10, 1e-4, 10), 0.03),
        "log dose": ("b + (t-b)/(1 + 10^((c-x)*h))", "b=0.1*Y t=Y c=2*u-8 h=0.6+2*u", even(-10, -4, 13), 0.03),
        "hill": ("v*x^n/(K^n + x^n)", "v=Y n=1+3*u K=(5+30*u)*X", doses(0.5, 200, 10), 0.02),
        "five-parameter": ("d + (a-d)/(1 + (x/c)^b)^g", "a=0.05*Y d=3*Y c=(30+99*u)*X b=1+u g=0.4+u", doses(0.1, 1e4, 14), 0.003),
        "two sites": ("a*x/(K+x) + b*x/(L+x) + n*x", "a=Y K=(1+u)*X b=2*Y L=(50+99*u)*X n=1e-4*Y/X", decades(0.05, 5e3, 30), 0.003),
        "biphasic": ("c + a/(1+(K/x)^h) - b/(1+(L/x)^g)", "c=Y a=2*Y K=(1+u)*X h=1+u b=2.5*Y L=(99+200*u)*X g=1+u", decades(0.01, 1e4, 40), 0.01),
        "tight binding": ("a*((P+x+K) - sqrt((P+x+K)^2 - 4*P*x))/(2*P) + c", "a=Y P=(5+5*u)*X K=(0.3+u)*X c=Y", even(0, 40, 25), 0.005),
        "substrate inhibition": ("v*x/(K + x + x^2/I)", "v=Y K=(1+3*u)*X I=(20+50*u)*X", decades(0.1, 300, 16), 0.02),
        "competitive": ("v*x/(K*(1 + z/I) + x)", "v=Y K=(1+3*u)*X I=(1+4*u)*1e-9", grid(np.geomspace(0.2, 50, 8), [0, 2e-9, 6e-9, 2e-8]), 0.02),
        "titration": ("(a + b*10^(x-p) + c*10^(2*x-p-q))/(1 + 10^(x-p) + 10^(2*x-p-q))", "a=Y b=2*Y c=0.5*Y p=3+2*u q=8+2*u", even(1, 13, 40), 0.01),
        "oral dose": ("D*a/(a-k)*(exp(-k*x) - exp(-a*x))", "D=Y a=(1+2*u)/X k=(0.1+0.2*u)/X", decades(0.2, 24, 12), 0.02),
        "probit": ("g + (1-g-l)*0.5*(1 + erf((x-m)/(s*sqrt(2))))", "g=0.5 l=0.03 m=(40+20*u)*X s=(4+6*u)*X", even(0, 100, 21), 0.03),
    },
    "growth": {
        "exponential": ("a*exp(r*x)", "r=0.01+0.04*u a=Y*exp(-r*1950)", even(1900, 2020, 25), 0.01),
        "rapid": ("a*exp(r*x)", "r=0.2+0.1*u a=Y*exp(-r*2000)", even(1990, 2020, 31), -0.05),
        "with a floor": ("a*exp(r*x) + c", "r=0.05+0.1*u a=Y*exp(-r*2000) c=Y", even(1990, 2024, 35), 0.01),
        "log-linear": ("exp(a + r*x)", "r=0.1+0.3*u a=log(Y)-r*2000", even(1971, 2020, 50), -0.1),
        "compound": ("a*(1+r)^x", "r=0.02+0.06*u a=Y*(1+r)^-2000", even(1980, 2020, 41), 0.01),
        "doubling": ("a*2^((x-1970)/T)", "a=Y T=1.5+2*u", even(1971, 2020, 30), -0.2),
        "logistic": ("K/(1 + exp(-r*(x-m)))", "K=Y r=0.02+0.04*u m=1910+70*u", even(1790, 2020, 24), 0.01),
        "logistic by factor": ("K/(1 + A*exp(-r*x))", "K=Y r=0.03+0.25*u A=exp(r*(1970+30*u))", even(1900, 2020, 40), 0.01),
        "logistic by start": ("K*N/(N + (K-N)*exp(-r*(x-1900)))", "K=Y N=(0.01+0.05*u)*Y r=0.04+0.05*u", even(1900, 2020, 25), 0.01),
        "gompertz": ("K*exp(-exp(b - r*x))", "K=Y r=0.1+0.2*u b=r*(2000+9*u)", even(1990, 2024, 35), 0.01),
        "gompertz by factor": ("K*exp(-b*exp(-r*x))", "K=Y r=0.05+0.1*u b=exp(r*1990)", even(1960, 2024, 33), 0.01),
        "with a lag": ("c + A*exp(-exp(m*2.71828/A*(l-x) + 1))", "c=Y A=5*Y m=(0.5+u)*Y/X l=(2+4*u)*X", even(0, 24, 49), 0.01),
        "richards": ("K/(1 + v*exp(-r*(x-m)))^(1/v)", "K=Y v=0.3+2*u r=0.2+0.2*u m=2000+9*u", even(1980, 2025, 46), 0.004),
        "two waves": ("a/(1+exp(-(x-m)/s)) + b/(1+exp(-(x-n)/t))", "a=Y m=2020.3 s=0.03+0.03*u b=2*Y n=2020.8+0.4*u t=0.07", even(2020, 2022, 104), 0.005),
        "diffusion": ("M*(1-exp(-(p+q)*(x-1990)))/(1 + q/p*exp(-(p+q)*(x-1990)))", "M=Y p=0.003+0.02*u q=0.3+0.2*u", even(1990, 2020, 31), 0.01),
        "hyperbolic": ("C/(t-x)^k", "C=Y t=2025+20*u k=0.7+0.6*u", even(1700, 2000, 31), 0.005),
        "unix time": ("a*(1-exp(-(x-t)/s))*(x>t) + c", "a=Y t=1.7e9+500+900*u s=300+600*u c=Y", even(1.7e9, 1.7e9 + 5000, 200), 0.01),
    },
    "rates": {
        "arrhenius": ("A*exp(-E/(8.314*x))", "A=1e13*Y E=6e4+9e4*u", even(290, 360, 12), -0.03),
        "unweighted": ("A*exp(-E/(1.380649e-23*x))", "A=1e9*Y E=(1+u)*1e-19", even(500, 700, 15), 0.005),
        "modified": ("A*x^n*exp(-E/(8.314*x))", "A=1e-18*Y n=1+2*u E=2e4+3e4*u", even(250, 2000, 30), -0.02),
        "eyring": ("2.0837e10*x*exp(S/8.314)*exp(-H/(8.314*x))", "S=-90*u H=6e4+4e4*u", even(280, 340, 10), -0.03),
        "two paths": ("A*exp(-E/(8.314*x)) + B*exp(-F/(8.314*x))", "A=Y E=2e4 F=8e4+3e4*u B=Y*exp((F-E)/(8.314*400))", even(280, 600, 30), -0.02),
        "glass": ("a*exp(B/(x-T))", "a=1e-4*Y B=900+900*u T=150+50*u", even(250, 400, 20), -0.03),
        "conversion": ("c*exp(-A*exp(-E/(8.314*z))*x)", "c=Y E=7e4+3e4*u A=exp(E/(8.314*330))/900/X", grid(np.linspace(0, 3600, 10), [310, 325, 340, 355]), 0.01),
        "orders": ("k*x^m*z^n", "m=0.5+u n=1+u k=1e5*Y/X^m", grid(np.geomspace(1e-4, 1e-2, 5), np.geomspace(1e-6, 1e-5, 4)), -0.03),
        "surface": ("k*K*x*L*z/(1 + K*x + L*z)^2", "k=Y K=(1+3*u)*1e-5/X L=(1+3*u)*1e-4", grid(np.geomspace(1e4, 1e6, 7), np.geomspace(1e3, 1e5, 5)), 0.01),
        "second order": ("c/(1 + k*c*x)", "c=1e-6*Y k=(1+9*u)*1e9/X/Y", even(0, 0.005, 40), 0.01),
        "any order": ("(c^(1-n) + (n-1)*k*x)^(1/(1-n))", "c=1e-3*Y n=1.4+u k=(1+u)*0.02/X*c^(1-n)", even(0, 300, 40), 0.004),
        "three lifetimes": ("a*exp(-x/s) + b*exp(-x/t) + c*exp(-x/v) + d", "a=Y s=(1+u)*1e-10*X b=0.5*Y t=(1+u)*1e-9*X c=0.2*Y v=(6+4*u)*1e-9*X d=0.01*Y", even(0, 4e-8, 2000), 0.001),
        "fractions": ("a*(f*exp(-k*x) + (1-f)*exp(-l*x))", "a=Y f=0.2+0.6*u k=(3+5*u)/X l=0.4/X", even(0, 8, 100), 0.005),
        "stretched": ("a*exp(-(x/t)^b) + c", "a=Y t=10^(2*u)*X b=0.4+0.5*u c=0.1*Y", decades(0.01, 3e3, 60), 0.01),
        "avrami": ("1 - exp(-k*x^n)", "n=2+2*u k=(900*X)^-n", even(0, 2000, 30), 0.01),
        "diode": ("I*(exp(x/(n*0.02585)) - 1)", "I=1e-12*Y n=(1+u)*X", even(0.1, 0.7, 30), -0.02),
        "planck": ("a/x^5/(exp(0.014388/(x*T)) - 1)", "a=Y*X^5 T=(2500+4000*u)/X", even(3e-7, 2.5e-6, 80), 0.01),
        "unfolding": ("(a + b*x + (c + d*x)*exp(H/8.314*(1/T - 1/x)))/(1 + exp(H/8.314*(1/T - 1/x)))", "a=-20*Y b=0.02*Y c=-3*Y d=0.001*Y H=2e5+3e5*u T=320+20*u", even(285, 370, 86), 0.01),
    },
    "others": {
        "power law": ("a*x^b + c", "b=3*u-3.3 a=Y/X^b c=0.05*Y", decades(1, 100, 30), 0.002),
        "critical": ("a*max(1 - x/T, 0)^b", "a=Y T=(60+30*u)*X b=0.3+0.2*u", even(5, 100, 60), 0.01),
        "hinge": ("a + b*x + c*max(x-t, 0) + d*max(x-s, 0)", "a=Y b=Y/X c=-3*Y/X t=(2+2*u)*X d=4*Y/X s=(6+2*u)*X", even(0, 10, 80), 0.01),
        "jump": ("where(x < t, a, b + c*x)", "t=(3+4*u)*X a=Y b=2*Y c=0.1*Y/X", even(0, 10, 150), 0.02),
        "logarithm": ("a*log(x-t) + c", "a=Y t=(99.9-3*u)*X c=Y", even(100, 130, 40), 0.005),
        "viscosity": ("i + (z0-i)*(1 + (l*x)^a)^((n-1)/a)", "i=1e-3*Y z0=Y l=(1+9*u)/X a=1+u n=0.2+0.3*u", decades(1e-3, 1e5, 40), -0.02),
        "correlation": ("1/N/(1 + x/t)/sqrt(1 + x/(25*t))*(1 + T*exp(-x/s)) + c", "N=3/Y t=(1+9*u)*1e-4*X T=0.3 s=(1+3*u)*1e-6*X c=Y", decades(1e-7, 1, 120), 0.005),
        "morse": ("D*(1 - exp(-a*(x-r)))^2 + c", "D=7e-19*Y a=(1.5+u)*1e10/X r=(1+0.4*u)*1e-10*X c=-D", even(0.8e-10, 4e-10, 40), 0.003),
        "dispersion": ("sqrt(1 + B*x^2/(x^2-C) + D*x^2/(x^2-E))", "B=1+u C=(0.01+0.01*u)*X^2 D=1 E=(80+40*u)*X^2", even(0.35, 2.5, 30), 1e-4),
        "impedance": ("r + R/(1 + 1j*x*R*C)", "r=20*Y R=(200+900*u)*Y C=1e-6/X/Y", decades(1, 1e6, 50), 0.005),
        "two arcs": ("r + R/(1 + (1j*x*t)^a) + S/(1 + 1j*x*s)", "r=20*Y R=300*Y t=(1+9*u)*1e-5/X a=0.7+0.2*u S=500*Y s=(1+9*u)*1e-2/X", decades(0.1, 1e7, 70), 0.003),
        "notch": ("a*(1 - d/(1 + 2j*Q*(x-f)/f))", "a=Y d=0.3+0.6*u Q=(1+3*u)*2e4 f=(5e9+4e5*u)*X", even(4.999e9, 5.001e9, 300), 0.01),
    },
}  # fmt: skip
PROBLEMS = {f"{kind}: {name}": row for kind, rows in KINDS.items() for name, row in rows.items()}


def make_case(name, seed, more=1):
    """Seed 0 keeps the units as written. `more` multiplies the number of points."""
    formula, recipe, layout, noise = PROBLEMS[name]
    rng = np.random.default_rng([seed, *name.encode()])
    x_unit, y_unit = 10 ** rng.uniform(-9, 9, 2) if seed else (1.0, 1.0)
    x_unit = x_unit if "X" in recipe and "z-n" not in formula else 1.0
    truth = {}
    for entry in recipe.split():
        key, text = re.sub(r"\bu\b", lambda _: str(rng.random()), entry).split("=")
        (truth[key],) = evaluate([parse(text).expression], truth | {"X": x_unit, "Y": y_unit})
    columns = layout(rng, more)
    columns["x"] = columns["x"] * x_unit
    (curve,) = evaluate([parse(formula).expression], truth | columns)
    sigma = -noise * np.abs(curve) if noise < 0 else None
    errors = rng.normal(size=len(curve))
    if np.iscomplexobj(curve):
        errors = errors + 1j * rng.normal(size=len(curve))
    y = curve + errors * (
        noise * np.ptp(np.abs(curve) if errors.dtype == complex else curve)
        if sigma is None
        else sigma
    )
    return Case(formula, columns, y, truth, sigma)
