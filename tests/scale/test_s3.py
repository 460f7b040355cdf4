"""A store and its shards on a real S3 server, which runs on loopback."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from footage import write_numbered

from ovpipe.errors import InputError
from ovpipe.pipeline import (
    export_features,
    extract_features,
    open_store,
    reclaim_space,
    store_status,
    verify_store,
)
from ovpipe.pipeline.storage import DamagedStoreError
from ovpipe.pipeline.storage.files import locate


@pytest.fixture
def bucket(tmp_path, monkeypatch, require):
    """The folder in which the server keeps s3://bucket."""
    rclone = shutil.which("rclone", path=Path(sys.prefix, "tools/bin")) or shutil.which("rclone")
    require(rclone, "rclone 1.65 or later, which serves S3, is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "s3/bucket").mkdir(parents=True)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "key",
        "SECRET_ACCESS_KEY": "secret",
    }
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    # rclone sends a whole object's checksum with a part of it.
    monkeypatch.setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required")
    options = ["--addr", f"127.0.0.1:{port}", "--auth-key", "key,secret", "--quiet", "--no-cleanup"]
    with subprocess.Popen([rclone, "serve", "s3", tmp_path / "s3", *options]) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield tmp_path / "s3/bucket"
        server.kill()


def test_a_store_lives_its_whole_life_on_s3(bucket, tmp_path, tiny_clip):
    url, videos = "s3://bucket/my store", tmp_path / "videos"
    videos.mkdir()
    for name in "ab":
        write_numbered(videos / f"{name}.mp4", 30)
    with pytest.raises(InputError, match="Cannot reach the bucket"):
        open_store("s3://absent/store")
    assert extract_features(videos, encoder=tiny_clip, store=url).extracted == 2
    write_numbered(videos / "a.mp4", 60)
    (shards,) = extract_features(videos, encoder=tiny_clip, store=url, format="webdataset").exports
    assert reclaim_space(url) > 0
    assert store_status(url)[0].rows == 12
    export_features("s3://bucket/npy", format="npy", store=url)
    on_disk = open_store(bucket / "my store")["a"].features
    for copy in (
        open_store(url)["a"].features,
        open_store(shards)["a"].features,
        np.load(bucket / "npy/a.npy"),
    ):
        assert np.array_equal(copy, on_disk)

    chunk = next(bucket.glob("my store/*/*/*-8.zarr/features/c.*"))
    locate(f"s3://bucket/{chunk.relative_to(bucket)}").unlink()
    with pytest.raises(DamagedStoreError):
        _ = open_store(url)["a"].features
    assert verify_store(url).unfinished == ["videos/a"]
    assert extract_features(videos, encoder=tiny_clip, store=url).extracted == 1
