"""A new fit forgets all of the last one. If it fails, the estimator stays as it was."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from manifit._core.stored import INPUT_FIELDS
from manifit._rows.cluster import collected_together

Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Guard a ``fit``, so that no estimator ever holds parts of two fits.

    Dask collections among its arguments are computed together, unless it fits a block at a time.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        if not self._fits_by_block:
            values = collected_together(*args, *options.values())
            args, options = (
                (*values[: len(args)],),
                dict(zip(options, values[len(args) :], strict=True)),
            )
        before = vars(self).copy()
        continues = getattr(self, "warm_start", False) or fit.__name__ == "partial_fit"
        fitted = *INPUT_FIELDS.values(), *self._stored.values()
        # Clustered standard errors belong to one fit, and so even a warm start forgets them.
        for attribute in ("_clustered",) if continues else fitted:
            vars(self).pop(attribute, None)
        try:
            return fit(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, guarded)
