"""What sets each group of rows apart: its columns, its marker genes or its words.

``blocks`` turns a table into features, with ``wording`` for its texts. ``contrasts`` compares the
groups on them, ``choice`` picks each group's traits, and ``names`` joins those into names.
"""

from manifit._table.traits.api import cluster_traits, clusters_and_codes, traits_frame, traits_of
from manifit._table.traits.names import names_of
from manifit._table.traits.trait import Trait

__all__ = ["Trait", "cluster_traits", "clusters_and_codes", "names_of", "traits_frame", "traits_of"]
