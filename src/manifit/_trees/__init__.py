"""Gradient boosting with symmetric trees.

An estimator turns its table into bins (``features``), either ``in_memory`` or a batch at a time
(``batched``), and ``boosting`` grows trees on them in runs. ``growing`` settles a run, and a
``workspace`` holds the rows on which the kernel in ``steps`` grows it. ``forest`` predicts.
"""
