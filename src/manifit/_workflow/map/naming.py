"""What names the clusters of a table, at each level of detail."""

from collections.abc import Mapping, Sequence

from manifit._runtime.arrays import Array
from manifit._table.frames import frame_of
from manifit._table.table import Table, encodable_columns
from manifit._table.traits.blocks import blocks_of
from manifit._table.traits.choice import nested_traits
from manifit._table.traits.trait import Trait


def traits_by_level(
    table: Table,
    levels: Sequence[Array],
    hidden: Sequence[str],
    kinds: Mapping[str, str],
    batches: Array | None = None,
) -> list[list[list[Trait]]]:
    """Return what sets each cluster apart in the matrix, or in the columns of these ``kinds``.

    ``levels`` are nested, with the broadest first. They and ``batches`` hold codes from 0. If the
    features are an embedding, the table's text and its other columns give the traits, except
    for those that are ``hidden``.
    """
    features = table.features(hidden)
    if kinds:
        features = frame_of([features.get_column(name) for name in kinds])
    left_out = {*kinds, *hidden}
    others = {name: own for name, own in encodable_columns(table).items() if name not in left_out}
    return nested_traits(blocks_of(features, table._matrix_columns, kinds, others), levels, batches)
