"""Operations that work on numbers and on vectors of them."""

from typing import Any

import numpy as np

from adaptfit.core.compiler import inlined


@inlined
def where(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


@inlined
def floor(a: Any) -> Any:
    return np.floor(a)
