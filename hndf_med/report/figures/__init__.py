"""Figures for a paper, drawn with no display. Importing any module here imports Matplotlib."""
