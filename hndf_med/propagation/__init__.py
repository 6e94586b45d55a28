"""Carrying landmarks, values, labels and images between the template and patients."""
