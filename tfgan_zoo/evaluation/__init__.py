"""Scoring generators against data, one at a time or side by side."""
