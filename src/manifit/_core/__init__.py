"""What every family shares: threads, row blocks, kernels, validation and the registry."""
