"""Stored formats, their migrations and atomic writes. This package never imports TensorFlow."""
