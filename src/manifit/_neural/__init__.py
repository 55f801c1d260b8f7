"""Neural networks: estimators over a training loop over the kernels of ``engine``."""
