"""A model that registers and samples in memory. The commands, the transforms and the bundles all work through it."""
