"""Our own scheme file: JSON, with one row for each product."""

import json
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PlainValidator, ValidationError

from rankwalk.arrays import Array
from rankwalk.config import complaints
from rankwalk.errors import UserError
from search.schemes.scheme import Ring, Scheme
from search.schemes.targets import Target, custom_target, matmul, named_target

FORMAT = 1
MAX_FILE_BYTES = 64 << 20
_NUMBER = re.compile(r"\s*[+-]?\d{1,100}(/0*[1-9]\d{0,99})?\s*")


def _coefficient(value: Any) -> int | Fraction:
    if type(value) is int and abs(value) < 10**100:
        return value
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is str and _NUMBER.fullmatch(value):
        return Fraction(value)
    raise ValueError('must be an integer or a fraction such as "1/2", of up to 100 digits')


_Rows = list[list[Annotated[Any, PlainValidator(_coefficient)]]]


class _Target(BaseModel):
    name: str = Field(max_length=255)
    tensor: list[list[list[int]]]


class _File(BaseModel):
    format: Literal[1]
    ring: Ring
    rank: int
    shape: tuple[int, int, int]
    found_by: str | None = None
    seconds: float | None = None
    target: _Target | None = None
    u: _Rows
    v: _Rows
    w: _Rows


def to_json(scheme: Scheme) -> str:
    target = scheme.target
    head: dict[str, Any] = {
        "format": FORMAT,
        "ring": scheme.ring,
        "rank": scheme.rank,
        "shape": target.shape,
        "found_by": scheme.found_by,
        "seconds": scheme.seconds,
    }
    if target.matmul is None:
        head["target"] = {"name": target.name, "tensor": target.tensor.tolist()}
    fields = [f'  "{key}": {json.dumps(value)}' for key, value in head.items()]
    for key, factor in zip("uvw", scheme.factors, strict=True):
        rows = ([int(x) if x.denominator == 1 else str(x) for x in row] for row in factor.tolist())
        fields.append(f'  "{key}": [\n    ' + ",\n    ".join(map(json.dumps, rows)) + "\n  ]")
    return "{\n" + ",\n".join(fields) + "\n}\n"


def read_scheme(path: Path | str) -> Scheme:
    """Read a scheme file. It is not verified yet."""
    try:
        return _scheme(_File.model_validate(_read_json(Path(path))))
    except ValidationError as error:
        raise UserError("\n".join(f"{path}: {line}" for line in complaints(error))) from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise UserError("larger than the limit of 64 MiB for a scheme file")
        content = json.loads(text)
    except OSError as error:
        raise UserError(error.strerror) from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"not valid JSON: {error}") from None
    if not isinstance(content, dict) or "format" not in content:
        raise UserError('not a rankwalk scheme: it has no "format" key')
    if content["format"] != FORMAT:
        raise UserError(f"format {content['format']!r} is unknown; this release reads {FORMAT}")
    return content


def _scheme(file: _File) -> Scheme:
    target = _carried_target(file.target) if file.target else matmul(*file.shape)
    if target.shape != file.shape:
        raise UserError(f"shape is {list(file.shape)}, but the target's is {list(target.shape)}")
    u, v, w = (
        _factor(key, getattr(file, key), file.rank, side)
        for key, side in zip("uvw", target.tensor.shape, strict=True)
    )
    return Scheme(target, file.ring, u, v, w, file.found_by, file.seconds)


def _carried_target(carried: _Target) -> Target:
    """The tensor decides. Its name, which leads to known ranks, stays only if it is true."""
    try:
        target = custom_target(carried.name, np.array(carried.tensor))
    except ValueError:
        raise UserError("the rows of target.tensor differ in length") from None
    named = named_target(carried.name)
    if named is None or np.array_equal(named.tensor, target.tensor):
        return target
    return Target(f"{carried.name} (altered)", target.tensor)


def _factor(key: str, rows: _Rows, rank: int, side: int) -> Array:
    if len(rows) != rank:
        raise UserError(f"rank is {rank}, but {key} has {len(rows)} rows")
    for number, row in enumerate(rows, 1):
        if len(row) != side:
            raise UserError(f"row {number} of {key} has {len(row)} entries, and needs {side}")
    return np.array(rows, object).reshape(rank, side)
