import json

import pytest


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Write a file in a fresh working directory: text as it is, and anything else as JSON."""
    monkeypatch.chdir(tmp_path)

    def write(name, content="not a real video"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return write
