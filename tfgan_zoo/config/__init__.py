"""Settings, variant specs, defaults and presets. This package never imports TensorFlow."""
