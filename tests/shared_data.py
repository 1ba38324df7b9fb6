"""Real public data, which is kept beside the repository and not in it."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(relative: str) -> Path:
    """Skips the test where the data is absent, except in CI, where a skip would pass for a check."""
    path = DATA / relative
    if not path.exists():
        reason = f"needs real data at ../shared/data/{relative}"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return path
