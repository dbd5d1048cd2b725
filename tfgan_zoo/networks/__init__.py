"""Generators, critics and pretrained backbones. Images inside networks are in [-1, 1]."""
