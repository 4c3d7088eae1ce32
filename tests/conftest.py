import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import pytest

import funck_tf as funck


@pytest.fixture(scope="session")
def synthetic():
    """The built-in table: (train, validation, test, schema)."""
    data = funck.datasets.load("synthetic")
    train, validation, test = data.split(seed=0)
    schema = funck.Schema.infer(train, target=data.target, sensitive=data.sensitive)
    return train, validation, test, schema


@pytest.fixture(scope="session")
def trained(synthetic):
    """A CPFSI trained briefly on the built-in table. Tests share it, so don't change it."""
    train, _, _, schema = synthetic
    model = funck.CPFSI(schema, alpha=1, beta=16, latent_dim=8)
    model.compile("adam")
    model.fit(train, epochs=20, verbose=0)
    return model
