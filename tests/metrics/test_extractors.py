"""Against timm 1.0.32. These need the weights in Hugging Face's cache, and never download them."""

import numpy as np
import pytest

from tfgan_zoo.metrics.extractors import load_extractor

# For each image: the sum of each quarter of the features, and the first two logits.
TIMM = {
    "resnet18": [
        [16.788, 21.197, 20.246, 18.440, -7.9569, 2.8395],
        [27.547, 32.212, 33.143, 30.056, -12.7472, -0.9112],
    ],
    "inception_v3": [
        [147.352, 136.230, 102.762, 103.931, -0.5829, 1.4042],
        [153.299, 149.100, 85.216, 91.978, -0.1898, 1.1103],
    ],
}


@pytest.mark.parametrize("name", TIMM)
def test_features_and_logits_match_timm(name, pretrained_weights):
    y, x, c = np.ogrid[:32, :32, :3]
    waves = [np.sin(y * (0.2 + i / 7) + c) * np.cos(x * 0.3 + i) for i in range(2)]
    actual = load_extractor(name).extract(
        np.uint8(127.5 + 127.5 * np.array(waves)), np.arange(2), ""
    )
    summary = np.hstack([actual["features"].reshape(2, 4, -1).sum(axis=2), actual["logits"][:, :2]])
    np.testing.assert_allclose(summary, TIMM[name], atol=2e-3)


def test_dinov2_class_token_matches_transformers(pretrained_weights):
    y, x, c = np.ogrid[:128, :128, :3]
    waves = [np.sin(y * (0.2 + i / 7) + c) * np.cos(x * 0.3 + i) for i in range(2)]
    images = np.uint8(127.5 + 127.5 * np.array(waves))
    features = load_extractor("dinov2").extract(images, np.arange(2), "")["features"]
    expected = [[22.3873, 26.6312, -34.9778, -3.4714], [19.593, 30.1184, -37.7149, -0.8358]]
    np.testing.assert_allclose(features.reshape(2, 4, -1).sum(axis=2), expected, atol=2e-3)
