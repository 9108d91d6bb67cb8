"""`python -m search.library`: keep verified schemes for many targets, and improve them."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import tyro

from rankwalk.cli import INTERRUPTED, run_command, subcommands
from rankwalk.config import validate
from rankwalk.display import aligned
from rankwalk.errors import UserError
from rankwalk.rundir import write_output
from search.campaign.config import CampaignConfig, Method
from search.schemes.formats.files import Format, output_format, write_proven
from search.schemes.scheme import Ring
from search.schemes.targets import load_target
from search.store import describe
from search.store.library import table
from search.store.library.catalogue import Library
from search.store.library.entries import LibraryRing
from search.store.library.intake import add_files

if TYPE_CHECKING:
    from search.campaign.session import CampaignResult

__all__ = ["CampaignConfig", "Library", "add_files", "improve"]

Folder = Annotated[Path, tyro.conf.arg(metavar="DIR", help="The library's folder.")]


def improve(config: CampaignConfig, quiet: bool = False) -> CampaignResult:
    """Run a campaign on a library, and return its `gains` and the `records` among them.

    Raises:
        UserError: if a target or the folder cannot be used.
        RunError: if an actor or the disk fails. What was found until then is kept.
    """
    from rankwalk.progress import Progress
    from search.campaign.session import Campaign  # the engines, which only this command needs

    with Progress(quiet) as progress:
        return Campaign(config, progress).run()


def add_command(
    folder: Folder,
    sources: Annotated[list[Path], tyro.conf.arg(metavar="FILE_OR_FOLDER...")],
    /,
    target: str | None = None,
    jobs: int | None = None,
) -> None:
    """Verify schemes, and store those worth keeping. Bad files are named and skipped.

    Args:
        sources: Scheme files in any format that we read, or folders of them.
        target: The map that they all compute. Default: the one that each file states, or else the
            matrix product of its sizes.
        jobs: Processes that share the work. Default: one for each CPU.
    """
    if not sources:
        raise UserError("name the files or folders to add, after the library's folder")
    say, cpus = partial(print, file=sys.stderr), os.process_cpu_count() or 1
    counts = add_files(
        Library(folder), sources, say, load_target(target) if target else None, jobs or cpus
    )
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no files")


def get_command(
    folder: Folder,
    target: str,
    out: Path,
    /,
    ring: LibraryRing = "z",
    to: Format | None = None,
    force: bool = False,
) -> None:
    """Write the best scheme for a target: a stored one, or a composed one that beats it.

    Args:
        target: As for python -m search.run.
        out: The file to write.
        ring: The ring in which it must hold. zt is Z with only -1, 0 and 1.
        to: The format of OUT. Default: by its suffix.
        force: Replace OUT if it exists.
    """
    chosen = output_format(out, to)
    scheme = _existing(folder).get(load_target(target), ring)
    print(describe.written(scheme, write_proven(scheme, out, chosen, force)))


def table_command(
    folder: Folder,
    /,
    ring: LibraryRing | None = None,
    html: Path | None = None,
    force: bool = False,
) -> None:
    """Print the stored ranks beside the published ones.

    Args:
        ring: Give every target's best in this ring. Default: over Z, and wherever another is lower.
        html: Also write the table to this file, as a page with a picture.
        force: Replace that file if it exists.
    """
    rows = table.rows(_existing(folder), ring)
    if html:
        write_output(html, table.as_page(rows, f"The library {folder}").encode(), force)
    print(f"{table.as_text(rows)}\n\n{aligned(table.summary(rows))}" if rows else "no schemes")


def improve_command(
    folder: Folder,
    /,
    targets: tuple[str, ...] = (),
    minutes: float = 60.0,
    ring: Ring | None = None,
    methods: tuple[Method, ...] = get_args(Method),
    workers: int | None = None,
    seed: int = 0,
    backend: Literal["ray", "local"] = "ray",
    address: str | None = None,
) -> int:
    """Lower the library's ranks, unattended. It goes on from where the last campaign stopped.

    Args:
        targets: As for search.run, or 2..6 for every matrix product with sides from 2 to 6.
            Default: the library's own, or for an empty library 2..6.
        minutes: Stop after this long.
        ring: Default: both Z and Q.
        methods: The methods to use.
        workers: Default: one for each CPU.
        seed: Seed of every random choice.
        backend: Run as Ray actors, or in this process alone.
        address: A Ray cluster to join. Default: RAY_ADDRESS or this machine's cluster, else a
            private Ray.
    """
    what = {"library": folder, "targets": targets, "ring": ring, "methods": methods}
    how = {"minutes": minutes, "workers": workers, "seed": seed, "backend": backend}
    config = validate(CampaignConfig, {**what, **how, "address": address})
    return INTERRUPTED if improve(config).interrupted else 0


def _existing(folder: Path) -> Library:
    if not folder.exists():
        raise UserError(f"there is no library at {folder}: make one with add or improve")
    return Library(folder)


def main(args: Sequence[str] | None = None) -> int:
    """The command. Returns its exit status."""
    return subcommands(
        {
            "add": add_command,
            "get": get_command,
            "table": table_command,
            "improve": improve_command,
        },
        args,
        prog="python -m search.library",
        description="Keep verified schemes for many targets, and improve them.",
    )


if __name__ == "__main__":
    run_command(main)
