"""Standard errors, tests and measures of fit, for the estimators' ``summary`` and for ``regress``.

Every rule is in one of two modules, to which each kind of fit only describes itself:

- ``sandwich`` takes the ``Gradients`` of a fit's rows, and gives robust and clustered errors.
  It leaves the correction for a cluster's leverage to ``few_clusters``.
- ``statistics`` takes a fit's sums, and gives its dispersion, its tests and its measures of fit.

An estimator keeps no rows, so it describes itself from stored sums (``evidence`` and ``models``).
``regress`` does so from its rows (``regression/covariance.py`` and ``regression/assessment.py``).

A covariance is held as a *root*, a matrix S with ``S Sᵀ`` the covariance, so that an
ill-conditioned problem loses only half as many digits.
"""
