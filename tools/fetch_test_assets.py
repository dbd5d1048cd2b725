"""Fills the caches that some tests need, as tests themselves never use the network."""

from tfgan_zoo.config import catalog
from tfgan_zoo.networks import backbones
from tfgan_zoo.serving import web

for name in catalog.BACKBONES:
    backbones.download_weights(name, "the tests need it")
web.fetch_runtime_archives()
