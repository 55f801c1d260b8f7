"""Poisson, gamma and Tweedie regression, for counts and amounts."""
