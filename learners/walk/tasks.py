"""What is to be learned: a model, each agent's shard, and the rows that results are measured on."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from learners.walk.config import BUILT_IN_MODELS, WalkConfig
from learners.walk.data.dataset import Dataset
from learners.walk.data.encoding import Encoding
from learners.walk.data.labels import Labels, encode_labels
from learners.walk.data.shards import hold_back, share_rows, test_rows_by_agent
from learners.walk.holdings import Holdings, Share, at_hand
from learners.walk.models.base import Converted, Model, Rows, Selection, Shard, Table, row_mean
from learners.walk.models.dense import Dense
from learners.walk.models.scaling import Means, Scaling, rotate, standardise
from learners.walk.names import canonical
from learners.walk.network.config import NetworkConfig
from learners.walk.protocols.base import WalkProtocol
from learners.walk.rules.constraints import Frame
from learners.walk.saved import Use
from learners.walk.topology import Graph
from rankwalk.arrays import Array
from rankwalk.errors import UserError
from rankwalk.plugins import load_factory

MAX_TOKEN_NUMBERS = 10**9
MAX_TURNED_BOX = 30_000_000
"""Outputs times the cube of the features, which is the work of one projection onto a turned box."""


@dataclass(frozen=True)
class Own:
    """Python objects that take the place of what the config names."""

    graph: Graph | None = None
    """A networkx graph."""
    data: Dataset | None = None
    source: Any = None
    """In its place: a function from an agent's name to its data, or a torch Dataset."""
    test_data: Any = None
    """The same for a test set, or its arrays."""
    collate: Callable[[list[Any]], Any] | None = None
    """Makes a batch of a Dataset's examples."""
    sites: Any = None
    """The `Sites` that hold the data, once they have started."""
    module: Any = None
    """A torch module, which is trained in place."""
    reset: Callable[[], None] | None = None
    """Undoes that training, where the module is used for several runs."""
    criterion: Callable[[Any, Any], Any] | None = None
    """A torch module's loss, from its output and the labels."""
    functions: Sequence[Callable[[Any], Any]] | Mapping[Any, Callable[[Any], Any]] | None = None
    """f_i for each node, in the graph's order or by name: a scalar tensor from a torch tensor."""
    start: Any = None
    """The first x for `functions`."""
    factory: Callable[..., Any] | None = None
    """What `module:factory` names."""
    rules: Mapping[str, Any] = field(default_factory=dict)
    """Update rules, or their factories, by the name that `optimizer` gives them."""
    protocol: WalkProtocol | None = None
    """How models travel."""
    network: NetworkConfig | Mapping[str, Any] | None = None
    """What a --network file holds."""
    transition: Any = None
    """P, as an array or a sparse matrix whose rows and columns are in the graph's order."""
    validation: float = 0.0
    """This share of each agent's training rows takes the place of the test set."""


@contextmanager
def lent(own: Own) -> Iterator[Own]:
    """After the block, the user's module and loss are as they were."""
    with ExitStack() as stack:
        part: Any
        for part in (own.module, own.criterion):
            if hasattr(part, "modules"):
                from learners.walk.models.module import borrowed

                stack.enter_context(borrowed(part))
        yield own


@dataclass(frozen=True)
class Split:
    """A data set as the saved model takes it, and who holds which rows."""

    table: Table
    labels: Labels
    shard_rows: list[Array]
    test_rows: Array


@dataclass(frozen=True)
class Task:
    """A model and the shards that it is trained on, which may be rescaled."""

    model: Model
    shards: Sequence[Shard]
    split: Split | None = None
    """None unless the driver holds a data set."""
    classes: Sequence[str] = ()
    """The class that each output stands for."""
    kind: str = "other"
    """linear, logistic or other."""
    frame: Frame | None = None
    holdings: Holdings = field(default_factory=Holdings)
    use: Use = field(default_factory=Use)


def function_task(own: Own, nodes: list[str]) -> Task:
    """Minimise the mean of the users' own f_i."""
    from learners.walk.models.module import ModuleModel, Point

    functions = own.functions or ()
    if isinstance(functions, Mapping):
        by_name = {canonical(str(node)): function for node, function in functions.items()}
        functions = [by_name[node] for node in nodes] if set(by_name) == set(nodes) else []
    if len(functions) != len(nodes) or own.start is None:
        raise UserError(f"give `start`, and one function for each of the {len(nodes)} nodes")
    model, shares = ModuleModel(Point(own.start)), [Share(f, f, None) for f in functions]
    return Task(
        model,
        list(functions),
        holdings=Holdings(at_hand(model, shares)),
        use=Use(model="functions"),
    )


def data_task(config: WalkConfig, own: Own, data: Dataset, nodes: list[str]) -> Task:
    """Fit a built-in model, or the user's module, to a data set."""
    fit = fit_data(config, own, data)
    shard_rows, test = share_rows(data, fit.labels.encoded, nodes, config, fit.least)
    if own.validation:
        shard_rows, test = hold_back(shard_rows, own.validation, config.seed, fit.least)
    everything = as_inputs(fit.table, data.encoding)
    raw = [everything.rows(rows) for rows in shard_rows]
    task = fit.task(config, data, lambda mean_of: (row_mean(rows, mean_of) for rows in raw))
    shards = [for_training(task.model, rows) for rows in raw]
    tests = [Selection(everything, rows) for rows in test_rows_by_agent(data, shard_rows, test)]
    training = [Selection(everything, rows) for rows in shard_rows]
    shares = list(map(Share, [*training, None], [*shards, None], tests, strict=True))
    sizes, tested = ([rows.size for rows in part] for part in (training, tests))
    holdings = Holdings(at_hand(task.model, shares), sizes, tested, not fit.labels.classes)
    split = Split(fit.table, fit.labels, shard_rows, test)
    return replace(task, shards=shards, split=split, holdings=holdings)


@dataclass(frozen=True)
class Fit:
    """A data set in the form that its model takes."""

    table: Table
    labels: Labels
    classes: Sequence[str]
    use: Use
    least: int = 1
    """Rows that a shard needs."""
    model: Model | None = None
    """The user's module. A built-in model waits for the shards' moments."""

    def task(self, config: WalkConfig, data: Dataset, means: Means) -> Task:
        """Still without its shards."""
        if self.model is not None:
            return Task(self.model, (), classes=self.classes, use=self.use)
        hidden = config.hidden if config.model == "mlp" else ()
        widths = (data.width, *hidden, self.labels.outputs)
        if sum(map(math.prod, itertools.pairwise(widths))) > MAX_TOKEN_NUMBERS:
            raise UserError(f"a model with layers {widths} is too large")
        scaling = _scaling(config, means, not self.classes, widths, data.pixels)
        model = Dense(widths, config.seed, scaling)
        if config.projection == "box" and not config.as_released:
            model = replace(model, box=config.box)
        kind = config.model if config.model != "mlp" else "other"
        return Task(model, (), None, self.classes, kind, model.frame(), use=self.use)


def fit_data(config: WalkConfig, own: Own, data: Dataset) -> Fit:
    """Choose the classes, and the types of the features and the labels."""
    use = Use(model="built-in", encoding=data.encoding, shape=data.features.shape[1:])
    if own.module is None and config.model in BUILT_IN_MODELS:
        if own.criterion:
            raise UserError("`criterion` is the loss of your own module: give `module` too")
        if config.device != "cpu":
            raise UserError("--device is for your own torch module: built-in models use the CPU")
        labels = encode_labels(data, config)
        table = Table(data.features.reshape(len(data.features), -1), labels.encoded)
        return Fit(table, labels, labels.classes, use)
    from learners.walk.models.fitting import fit_module

    module, sizes = own_module(config, own), None
    if module is None:
        sizes = data.width, encode_labels(data, config).outputs
        module = _built(config, own, *sizes)
    fitted = fit_module(module, own.criterion, data, config)
    use = module_use(use, own, fitted.model).model_copy(update={"sizes": sizes})
    least = 1 if config.as_released else 2  # BatchNorm cannot train on a single row
    return Fit(fitted.table, fitted.labels, fitted.output_names, use, least, fitted.model)


def module_use(use: Use, own: Own, model: Any) -> Use:
    """With what a saved module needs."""
    about: dict[str, Any] = {"model": "factory" if own.module is None else "module"}
    if decision := model.decision:
        about |= {"threshold": decision.threshold, "axis": decision.axis}
    return use.model_copy(update=about)


def own_module(config: WalkConfig, own: Own) -> Any:
    """The user's torch module, or None if the model must be told the data's sizes."""
    if own.module is not None:
        if own.reset:
            own.reset()
        return own.module
    return None if needs_sizes(config, own) else _built(config, own)


def needs_sizes(config: WalkConfig, own: Own) -> bool:
    """Whether the model is built from the numbers of inputs and outputs."""
    if own.module is not None or config.model in BUILT_IN_MODELS:
        return own.module is None
    from learners.walk.models.module import takes_sizes

    return takes_sizes(own.factory or load_factory(config.model))


def as_inputs(table: Table, encoding: Encoding | None) -> Rows:
    """Compact rows, as the saved model takes them."""
    return (
        Converted(table, partial(_expanded, encoding)) if encoding and encoding.expands else table
    )


def for_training(model: Model, rows: Rows) -> Rows:
    """A built-in model trains on rescaled rows."""
    return model.for_training(rows) if isinstance(model, Dense) else rows


def _expanded(encoding: Encoding, table: Table) -> Table:
    return Table(encoding.expanded(table.features), table.labels)


def _built(config: WalkConfig, own: Own, *sizes: int) -> Any:
    from learners.walk.models.module import build_module

    factory = own.factory or load_factory(config.model)
    return build_module(factory, config.model, config.seed, *sizes)


def _scaling(
    config: WalkConfig, means: Means, amounts: bool, widths: tuple[int, ...], pixels: bool
) -> Scaling | None:
    linear = config.model == "linear"
    if not config.scale or (pixels and not linear):
        return None
    if config.projection == "none" and not config.l2:
        return standardise(means, amounts, whiten=linear)
    if config.as_released:
        return None
    small = len(widths) == 2 and widths[1] * widths[0] ** 3 <= MAX_TURNED_BOX
    return rotate(means, amounts, config.l2, linear, turn=config.projection != "box" or small)
