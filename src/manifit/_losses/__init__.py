"""Each loss, defined once for linear models, kernels, trees, networks, blends and baselines."""
