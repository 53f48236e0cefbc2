import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real radiographs, which is not part of the project."""
    if not os.environ.get("ALSSM_TEST_DATA"):
        pytest.skip("ALSSM_TEST_DATA does not name a folder of real radiographs")
    return Path(os.environ["ALSSM_TEST_DATA"]).resolve()
