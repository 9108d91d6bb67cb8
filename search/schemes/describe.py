"""What we say about a verified scheme."""

from search.schemes.equations import equations
from search.schemes.known import comparison
from search.schemes.scheme import RING_NAMES, Scheme


def facts(scheme: Scheme) -> dict[str, str]:
    return {
        "Target": scheme.target.name,
        "Rank": f"{scheme.rank}, verified {RING_NAMES[scheme.ring]}",
        **comparison(scheme.target, scheme.ring),
        "Found by": scheme.found_by or "not recorded",
    }


def describe(scheme: Scheme) -> str:
    """The equations, then the rank beside the naive and the best known."""
    lines = (f"{name + ':':<12}{value}" for name, value in facts(scheme).items())
    return "\n".join([equations(scheme), "", *lines])
