"""How a class says what a model file holds of it.

A field's *stored name* belongs to the file format, and never changes within one format. The
attribute behind it is free to change, unless it is public.
"""

Fields = dict[str, str]  # from each stored name to its attribute


def stored(*names: str, **renamed: str) -> Fields:
    """Declare fields. Each of ``names`` is also its attribute's; ``renamed`` gives the others'."""
    return {name: name for name in names} | renamed


# What validation records of any estimator's input. The variables are those of an AnnData.
INPUT_FIELDS = stored("n_features_in_", "feature_names_in_", variable_names="_variables")
