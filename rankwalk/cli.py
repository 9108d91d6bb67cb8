"""From a command line to a config, and from an error to an exit status."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import tyro
from pydantic import Field, ValidationError, create_model

from rankwalk.config import RunConfig, complaints, merge, read_yaml, validate
from rankwalk.errors import RunError, UserError
from rankwalk.rundir import saved_settings

R = TypeVar("R", bound=RunConfig)
INTERRUPTED = 130


def parse(model: type[R], args: Sequence[str] | None, prog: str, description: str) -> R:
    """Flags override `--config`, which overrides the settings of the run in `--resume`."""
    files = argparse.ArgumentParser(prog, add_help=False, allow_abbrev=False)
    files.add_argument("--config", type=Path)
    files.add_argument("--resume", type=Path)
    named, _ = files.parse_known_args(args)
    values = read_yaml(named.config) if named.config else {}
    resume = named.resume or values.get("resume")
    if resume:
        values = merge(saved_settings(Path(str(resume))), values)
    validate(model, values, str(named.config or resume))

    config_flag = Field(None, description="A YAML file of settings, such as a run's config.yaml.")
    field: Any = (Annotated[Path | None, tyro.conf.arg(metavar="FILE")], config_flag)
    flags = create_model(model.__name__, __base__=model, config=field)
    try:
        chosen = tyro.cli(
            flags, args=args, default=flags(**values), prog=prog, description=description
        )
    except ValidationError as error:
        raise UserError("\n".join(complaints(error))) from None
    return model(**{name: getattr(chosen, name) for name in model.model_fields})


def run_command(main: Callable[[], int]) -> NoReturn:
    """Exit with `main`'s status, or with a few lines on what went wrong."""
    try:
        sys.exit(main())
    except (UserError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
