"""Turn a batch into bytes, and join such pieces into the rows that one process grows trees on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.memory import require_memory
from manifit._table.encode.base import ColumnEncoder
from manifit._trees.batched.survey import Checked, Survey
from manifit._trees.batched.targets import Coding
from manifit._trees.categories import STAGES, CategoryTargets, random_stages, staged_features
from manifit._trees.features import Binning, Inputs
from manifit._trees.inputs import table_inputs
from manifit._trees.leaves import ROW_MULTIPLE
from manifit._trees.workspace import SAMPLED_ROWS, Data, Workspace

_ROW_BYTES = 29  # a target, a weight, a score, a mean, a gradient, a Hessian, a place and a node


class Dealt(NamedTuple):
    """A batch's coded targets and weights, and what chance has made of each of its rows."""

    target: Array
    weight: Array
    part: Array  # that the row is in, which one bag may hold out; or -1 if it always trains
    stage: Array  # for the categories' means
    draw: Array  # uniform, for choosing the rows that stand for all


class Plan(NamedTuple):
    """What every batch needs, to code its rows and to deal them."""

    coding: Coding
    encoders: Sequence[ColumnEncoder]
    describe: CategoryTargets
    parts: int  # With none, no row is held out.
    is_marked: bool  # whether the batches say which rows validate, which are then the only part
    sampled_share: float
    key: int

    @classmethod
    def of(
        cls, survey: Survey, coding: Coding, encoders: Sequence[ColumnEncoder], parts: int, key: int
    ) -> "Plan":
        """Return the plan for dealing the rows into so many parts, unless some are marked."""
        sample, is_marked = coding.coded(survey.sample), survey.validating > 0
        describe = CategoryTargets.fit(coding.loss, coding.n_classes, *sample)
        share = SAMPLED_ROWS / (survey.rows - survey.validating)
        return cls(coding, encoders, describe, 1 if is_marked else parts, is_marked, share, key)

    def dealt(self, rows: Checked) -> Dealt:
        """Deal a batch's rows. They fall the same way in each pass, and on any worker."""
        target, weight = self.coding.coded(rows)
        rng, count = np.random.default_rng([self.key, rows.numbers[0], 1]), len(target)
        part = np.where(rows.validates, 0, -1)
        if self.parts and not self.is_marked:
            spared = self.coding.may_be_held_out(target, self.parts)
            part = np.where(spared, rng.integers(self.parts, size=count), -1)
        stage = np.where(part == 0, STAGES, random_stages(count, rng))
        return Dealt(target, weight, part, stage, rng.random(count))


class Piece(NamedTuple):
    """A batch's binned rows, padded to whole vectors."""

    first_row: int
    words: Array
    target: Array
    weight: Array
    held_out: list[Array]  # the places of each bag's rows
    sampled: Array


def row_bytes(blocks: int, outputs: int, bags: int = 1) -> int:
    """Return the memory that a fit keeps for each row, with so many blocks of features."""
    return 8 * blocks + bags * (_ROW_BYTES + 8 * (outputs - 1))


def padded(rows: int) -> int:
    """Return the length of the piece that a batch of so many rows makes."""
    return rows + -rows % ROW_MULTIPLE


def piece_of(rows: Checked, plan: Plan, binning: Binning, means: list[Array], bags: int) -> Piece:
    """Bin a batch. ``means`` has those of each category's levels at each stage."""
    inputs = table_inputs(rows.X.to_dict(), plan.encoders) if plan.encoders else Inputs(rows.X, [])
    dealt, count = plan.dealt(rows), len(rows.y)
    edges, (numeric, *categorical) = binning.padded_edges(), binning.parts(inputs)
    if [numeric, *categorical][-1].stop != len(edges):
        raise InputError("the batches of X do not all have the same number of columns")
    words = np.zeros((binning.blocks, padded(count)), np.uint64)
    binning.write_words(inputs.numbers, numeric, edges, words)
    for at, own in enumerate(categorical):
        tables = binning.level_tables[at], means[at]
        statistics = staged_features(inputs.codes[at], *tables, dealt.stage)
        binning.write_words(statistics, own, edges, words)
    target, weight = (np.pad(v.astype(np.float32), (0, padded(count) - count)) for v in dealt[:2])
    counted = weight[:count] > 0
    parts = [bag % plan.parts if plan.parts else -2 for bag in range(bags)]
    held_out = [np.flatnonzero(counted & (dealt.part == part)) for part in parts]
    sampled = np.flatnonzero(counted & (dealt.part != 0) & (dealt.draw < plan.sampled_share))
    return Piece(int(rows.numbers[0]), words, target, weight, held_out, sampled)


class Setup(NamedTuple):
    """What a process needs, to make a ``Workspace`` for each bag from its pieces."""

    lanes: tuple[Array, Array]
    loss: Loss
    depth: int
    start: Array
    blocks_a_tree: int
    keys: list[int]  # for each bag

    def workspaces(self, pieces: Iterable[Piece], lengths: Sequence[int]) -> list[Workspace]:
        """Return the workspaces of pieces that may come one by one, and be dropped once copied."""
        starts, blocks = np.cumsum([0, *lengths]), len(self.lanes[0])
        rows, size = int(starts[-1]), row_bytes(blocks, len(self.start), len(self.keys))
        remedy = "use fewer columns, or more machines with Dask"
        require_memory(rows * size, f"the bins of {rows:,} rows", remedy)
        words = np.empty((blocks, rows), np.uint64)
        target, weight = np.empty(rows, np.float32), np.empty(rows, np.float32)
        first_rows, sampled, held_out = [], [], []
        for piece, first, last in zip(pieces, starts[:-1], starts[1:], strict=True):
            if piece is None or len(piece.target) != last - first:
                raise InputError("the rows changed while they were being read; fit a fixed copy")
            words[:, first:last], target[first:last], weight[first:last] = piece[1:4]
            first_rows.append(piece.first_row)
            sampled.append(piece.sampled + first)
            held_out.append([own + first for own in piece.held_out])
        places = *[np.concatenate(sampled)] * 2, starts[:-1].copy(), np.array(first_rows)
        found = []
        for bag, key in enumerate(self.keys):
            held = np.concatenate([own[bag] for own in held_out])
            training = weight if bag == len(self.keys) - 1 else weight.copy()
            held_weight, training[held] = weight[held], 0
            data = Data(words, *self.lanes, target, training, held, held_weight, *places)
            rng = np.random.default_rng(key)
            found.append(Workspace(data, *self[1:5], rng))
        return found
