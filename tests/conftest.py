import signal
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from slopewise.core.thresholds import THRESHOLDS
from slopewise.io.files.file_table import open_files
from tests.files import whole

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the tests that send one would never end.
if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """Reference data whose licences keep it out of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="a.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Read text or bytes as a file, and return all its rows."""
    return lambda content, kinds=None, **options: whole(open_files(save(content), **options), kinds)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("slopewise.io.files.text.CHUNK_CELLS", 500)
    monkeypatch.setattr("slopewise.io.files.chunks._FOOTER_BYTES", 100)


@pytest.fixture
def thresholds(monkeypatch):
    """Move the switches between plans, to sizes at which an oracle is quick."""

    def move(**values):
        for name, value in values.items():
            assert hasattr(THRESHOLDS, name)
            monkeypatch.setitem(vars(THRESHOLDS), name, value)

    return move
