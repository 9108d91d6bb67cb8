"""Schemes as equations that a person can read."""

from collections.abc import Sequence

from rankwalk.arrays import Array
from search.schemes.scheme import Scheme
from search.schemes.targets import Target


def symbols(target: Target) -> list[list[str]]:
    """The names of the entries of a, b and c, counted from 1."""
    if target.matmul is None:
        sides = zip("abc", target.tensor.shape, strict=True)
        return [[f"{letter}{i + 1}" for i in range(side)] for letter, side in sides]
    n, m, p = target.matmul
    gap = "_" if max(n, m, p) > 9 else ""
    return [
        [f"{letter}{i + 1}{gap}{j + 1}" for i in range(height) for j in range(width)]
        for letter, height, width in (("a", n, m), ("b", m, p), ("c", n, p))
    ]


def equations(scheme: Scheme) -> str:
    """One line for each product, then one for each output."""
    a, b, c = symbols(scheme.target)
    products = [f"m{r + 1}" for r in range(scheme.rank)]
    lines = [
        f"{name} = {_factor(u, a)} * {_factor(v, b)}"
        for name, u, v in zip(products, scheme.u, scheme.v, strict=True)
    ]
    outputs = [f"{name} = {_sum(w, products)}" for name, w in zip(c, scheme.w.T, strict=True)]
    return "\n".join([*lines, "", *outputs])


def _factor(coefficients: Array, names: Sequence[str]) -> str:
    text = _sum(coefficients, names)
    return text if text.replace("_", "").isalnum() else f"({text})"


def _sum(coefficients: Array, names: Sequence[str]) -> str:
    text = ""
    for value, name in zip(coefficients.tolist(), names, strict=True):
        if value:
            sign = (" - " if value < 0 else " + ") if text else ("-" if value < 0 else "")
            text += sign + (name if abs(value) == 1 else f"{abs(value)}*{name}")
    return text or "0"
