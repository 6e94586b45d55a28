"""Scores for registered and generated meshes."""
