"""Mesh supervision for many shapes at once, on a GPU. Each module is the plain twin of the CPU module of its name."""
