"""`python -m search.scheme`: check and read scheme files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from rankwalk.cli import run_command
from search.schemes.describe import describe
from search.schemes.formats.native import read_scheme
from search.schemes.scheme import RING_NAMES, Ring, Scheme
from search.schemes.verify import Verdict, verify

WRONG = 1


def verify_command(
    file: Path,
    /,
    as_json: Annotated[bool, tyro.conf.arg(name="json"), tyro.conf.FlagCreatePairsOff] = False,
    ring: Ring | None = None,
) -> int:
    """Check a scheme in exact arithmetic. Exits with 1 if it is wrong.

    Args:
        file: A scheme file, such as a run's best.json.
        as_json: Print the verdict as JSON.
        ring: The ring in which it must hold. Default: exactly, unless it is a 0/1 scheme mod 2.
    """
    scheme = read_scheme(file)
    verdict = verify(scheme, ring)
    if as_json:
        found = {"valid": verdict.valid, "ring": verdict.ring, "fault": verdict.fault}
        print(json.dumps({**found, "shape": scheme.target.shape, "rank": scheme.rank}))
    else:
        print(_sentence(scheme, verdict))
    return 0 if verdict.valid else WRONG


def show_command(file: Path, /) -> int:
    """Print a scheme as equations, beside the naive and the best known rank.

    Args:
        file: A scheme file, such as a run's best.json.
    """
    scheme = read_scheme(file)
    verdict = verify(scheme)
    if not verdict.valid or verdict.ring is None:
        print(_sentence(scheme, verdict))
        return WRONG
    print(describe(replace(scheme, ring=verdict.ring)))
    return 0


def _sentence(scheme: Scheme, verdict: Verdict) -> str:
    subject = f"{scheme.target.name} in {scheme.rank} multiplications"
    holds = "in no ring" if verdict.ring is None else RING_NAMES[verdict.ring]
    if verdict.ring in ("z2", "q"):
        holds = f"only {holds}" if verdict.ring == "z2" or not verdict.valid else holds
    if verdict.valid:
        return f"valid: {subject} holds {holds}"
    return f"WRONG: {subject} holds {holds}: {verdict.fault}"


def main(args: Sequence[str] | None = None) -> int:
    status: int = tyro.extras.subcommand_cli_from_dict(
        {"verify": verify_command, "show": show_command},
        args=args,
        prog="python -m search.scheme",
        description="Check and read scheme files.",
    )
    return status


if __name__ == "__main__":
    run_command(main)
