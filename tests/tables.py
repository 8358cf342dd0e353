"""What the tests of tables share."""

import numpy as np

from slopewise.inputs.loading import encode, load
from slopewise.options.checked import split_options

PEOPLE = {
    "sex": ["m", "f", "f", None, "m", "f"],
    "age": [30.0, 40.0, 50.0, 20.0, 60.0, 10.0],
    "town": ["b", "a", "b", "a", "a", "b"],
    "pay": [1.0, 2.0, 3.0, 4.0, 5.0, 7.0],
}


def read(data, y=None, sample_weight=None, **options):
    return load(data, y, sample_weight, *split_options(options))


def features(dataset):
    values = dataset.source.in_memory().features.to_array()
    return dict(zip(dataset.design.feature_names, values.T.tolist(), strict=True))


def encoded(design, data):
    return np.vstack([part.features.to_array() for part in encode(design, data)])
