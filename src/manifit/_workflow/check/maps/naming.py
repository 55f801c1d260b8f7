"""The names of the groups that a map's check finds."""

from collections.abc import Callable

import numpy as np
import polars as pl

from manifit._core.candidate import FEWEST_SHARING
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._table import kinds
from manifit._table.encode.words import TopicEncoder
from manifit._table.names import Names
from manifit._table.table import Table, has_column
from manifit._table.traits import Trait, names_of
from manifit._table.traits.blocks import Block, blocks_of
from manifit._table.traits.choice import nested_traits
from manifit._table.traits.trait import MARKER, NUMBER, SHARE, WORD
from manifit._table.traits.wording import term_matrix
from manifit._workflow.description import names_as_written
from manifit._workflow.map.batches import batch_codes
from manifit._workflow.map.naming import traits_by_level
from manifit._workflow.map.novelty import GROUP
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.points import encoder_and_reducer

_MOST_ROWS, _MOST_VALUES = 500, 1 << 23  # on each side of a comparison with the fitted rows


def group_names(
    mapped: TableMap,
    table: Table,
    groups: Array,
    batches: pl.Series | None,
    encoded: Callable[[Array], Matrix],
) -> list[str]:
    """Return what sets each group apart from the other new rows, or else from the fitted ones.

    ``encoded`` takes the numbers of some rows, and returns them as the map encodes them.
    """
    count, sizes = int(groups.max()) + 1, np.bincount(groups[groups >= 0])
    traits = _among_new_rows(mapped, table, np.where(groups < 0, count, groups), batches)[:count]
    has_few_others = (groups < 0).sum() < GROUP
    for group, own in enumerate(traits):
        if mapped._novelty is not None and (has_few_others or not own):
            own = _against_fitted(mapped, table, np.flatnonzero(groups == group), encoded) or own
        # The page is sent on, so it repeats no word or level that only a few rows have.
        fewest = (FEWEST_SHARING - 0.5) / sizes[group]
        traits[group] = [t for t in own if t.kind not in (SHARE, WORD) or t.share >= fewest]
    return names_of(traits)


def _among_new_rows(
    mapped: TableMap, table: Table, labels: Array, batches: pl.Series | None
) -> list[list[Trait]]:
    used = {
        table.column(name).name: kind
        for name, kind in mapped.schema_.columns.items()
        if has_column(table, name)
    }
    # Any other column may be private, since the map ignored it or its table lacked it.
    offered = Names(mapped._novelty.usual.columns if mapped._novelty else mapped.schema_.kinds)
    hidden = [name for name in table.frame.columns if offered.find(name) is None]
    codes = None if batches is None else batch_codes(batches)
    return traits_by_level(table, [labels], hidden, used, codes)[0]


def _against_fitted(
    mapped: TableMap, table: Table, rows: Array, encoded: Callable[[Array], Matrix]
) -> list[Trait]:
    """Compare rows with the fitted ones, as far as the map can rebuild those from its points."""
    encoder, reducer = encoder_and_reducer(mapped.encoder_)
    names = encoder.get_feature_names_out(mapped.schema_.names)
    most = min(_MOST_ROWS, _MOST_VALUES // len(names) + 2)
    rows = rows[:: len(rows) // most + 1]
    own, fitted = encoded(rows), mapped.estimator_._reference.rows
    fitted = dense(fitted[:: fitted.shape[0] // most + 1])
    fitted = fitted if reducer is None else reducer.inverse_transform(fitted)
    values = np.vstack([dense(own), fitted])
    if mapped.schema_.kinds:
        names = np.array(names_as_written([*names], encoder))
        of_features = np.array([mapped.schema_.kinds[s[0]] for s in encoder._feature_sources()])
        is_number = np.isin(of_features, [kinds.NUMBER, kinds.VECTOR])
        is_level = of_features == kinds.CATEGORY
        blocks = [
            Block(kind, [*names[chosen]], values[:, chosen])
            for kind, chosen in ((NUMBER, is_number), (SHARE, is_level))
            if chosen.any()
        ]
        texts = (text for text in encoder._encoders if isinstance(text, TopicEncoder))
        aligned = mapped.schema_.align(table, True)[rows]
        blocks += [_new_words(text, aligned[text.name], len(fitted)) for text in texts]
    else:
        kind = blocks_of(own, [*names])[0].kind
        blocks = [Block(kind, [*names], values.clip(0) if kind == MARKER else values)]
    is_fitted = np.arange(len(values)) >= own.shape[0]
    return nested_traits([own for own in blocks if own.names], [is_fitted.astype(int)])[0][0]


def _new_words(text: TopicEncoder, column: pl.Series, fitted: int) -> Block:
    """Return the words of some rows that the map lacks, and below them so many rows with none."""
    (terms, has_term), known = term_matrix(column), {*text.words.terms}
    new = [place for place, term in enumerate(terms) if term not in known and " " not in term]
    values = np.vstack([dense(has_term[:, new]), np.zeros((fitted, len(new)))])
    return Block(WORD, [terms[place] for place in new], values)
