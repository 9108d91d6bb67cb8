"""What we say about a verified scheme."""

import math
from dataclasses import replace

import numpy as np

from search.schemes.equations import equations
from search.schemes.known import comparison
from search.schemes.scheme import RING_NAMES, Scheme


def exponent(scheme: Scheme) -> float | None:
    """ω such that applying a matrix scheme recursively takes O(n^ω) operations."""
    volume = math.prod(scheme.target.matmul or (1,))
    return 3 * math.log(scheme.rank) / math.log(volume) if volume > 1 else None


def growth_factor(scheme: Scheme) -> float:
    """max over k of Σ_r ‖u_r‖₁ ‖v_r‖₁ |w_rk|: what each level multiplies the error bound by."""
    u, v, w = (np.abs(factor.astype(float)) for factor in scheme.factors)
    return float(((u.sum(axis=1) * v.sum(axis=1)) @ w).max())


def facts(scheme: Scheme) -> dict[str, str]:
    plain = replace(scheme, shared=None).additions
    found = {
        "Target": scheme.target.name,
        "Rank": f"{scheme.rank}, verified {RING_NAMES[scheme.ring]}",
        **comparison(scheme.target, scheme.ring),
        "Additions": f"{scheme.additions}" + (f" ({plain} without reuse)" if scheme.shared else ""),
    }
    if (omega := exponent(scheme)) is not None:
        found["Exponent"] = f"{omega:.4f}"
    if scheme.target.matmul and scheme.ring != "z2":
        naive = scheme.target.matmul[1]
        found["Error growth"] = f"{growth_factor(scheme):.6g} for each level (naive: {naive})"
    return {**found, "Found by": scheme.found_by or "not recorded"}


def summary(scheme: Scheme) -> str:
    return "\n".join(f"{name + ':':<14}{value}" for name, value in facts(scheme).items())


def describe(scheme: Scheme) -> str:
    """The equations, then the rank beside the naive and the best known, and the other figures."""
    return f"{equations(scheme)}\n\n{summary(scheme)}"
