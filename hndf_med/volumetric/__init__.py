"""Tetrahedra with one numbering: the template is meshed once, and that mesh is carried to each case."""
