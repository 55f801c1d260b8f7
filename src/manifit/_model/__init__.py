"""``TableModel``, and the parts that it learns from held-out rows."""
