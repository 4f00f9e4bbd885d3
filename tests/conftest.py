import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real corpora, which is not part of the project."""
    if "PPL_MODELS_DATA" not in os.environ:
        pytest.skip("PPL_MODELS_DATA is not set")
    return Path(os.environ["PPL_MODELS_DATA"]) / "data"
