"""Generators of format 1, which are read and sampled but no longer trained.

In these a Gaussian over the coarsest stage's planes gives the form, and the UNet denoises the finest stage's planes.
"""
