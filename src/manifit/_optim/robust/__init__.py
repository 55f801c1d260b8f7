"""The solvers of quantile and Huber regression, whose losses grow only linearly."""
