"""A data set as it was read, and its labels as a model needs them."""

from dataclasses import dataclass

import numpy as np

from learners.walk.config import WalkConfig
from learners.walk.rows import canonical_name, refuse_near_duplicates
from rankwalk.arrays import Array
from rankwalk.errors import UserError

MOST_GUESSED_CLASSES = 20
MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Dataset:
    features: Array
    labels: Array
    """Numbers or text."""
    agents: Array | None = None
    """The name of each row's agent."""
    test_rows: int = 0
    """How many of the last rows are the data's own test set."""
    columns: tuple[str, ...] = ()
    pixels: bool = False
    """Images with values in [0, 1], which need no rescaling."""

    def __post_init__(self) -> None:
        count = len(self.features) if self.features.ndim >= 2 else 0
        if not self.features.size or not count or self.features.dtype.kind not in "biuf":
            raise UserError("the features must be numbers, with one row for each example")
        for name, column in (("labels", self.labels), ("agents", self.agents)):
            if column is not None and column.shape[:1] != (count,):
                raise UserError(
                    f"there are {count} rows of features, but {name} of shape {column.shape}"
                )
        for name, values in (("feature", self.features), ("label", self.labels)):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise UserError(
                    f"row {np.argwhere(~np.isfinite(values))[0, 0] + 1} has a"
                    f" {name} that is not finite"
                )


def names_of(values: Array) -> Array:
    unique, places = np.unique(values, return_inverse=True)
    names: Array = np.array([canonical_name(name) for name in unique.astype(str)])[places]
    return names


def encode_labels(labels: Array, config: WalkConfig) -> tuple[Array, list[str]]:
    """Class numbers and the classes' names, or real values [rows, outputs] and no names."""
    labels = labels.reshape(len(labels), -1)
    numeric = labels.dtype.kind in "biuf"
    task = config.task or {"linear": "regression", "logistic": "classification"}.get(config.model)
    whole = not numeric or bool((labels % 1 == 0).all())
    task = task or (_guess_task(labels, whole) if numeric else "classification")
    if task == "regression":
        if not numeric:
            raise UserError(f"regression needs numbers, but a label is {str(labels[0, 0])!r}")
        return labels.astype(np.float64), []
    if labels.shape[1] != 1 or not whole:
        raise UserError("to classify, each row needs one label that is text or a whole number")
    classes, numbers = np.unique(labels[:, 0], return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(f"the labels have {len(classes):,} classes, and need 2 to {MAX_CLASSES:,}")
    names: list[str] = names_of(classes).tolist()
    refuse_near_duplicates(names, "classes")
    return numbers.astype(np.int64), names


def _guess_task(labels: Array, whole: bool) -> str:
    distinct = len(np.unique(labels))
    if labels.shape[1] > 1 or not whole:
        return "regression"
    if distinct <= MOST_GUESSED_CLASSES:
        return "classification"
    if 5 * distinct > len(labels):  # too few rows for each value to be a class
        return "regression"
    raise UserError(
        f"the labels are {distinct} whole numbers, which could be classes or amounts:"
        " give --task classification or --task regression"
    )
