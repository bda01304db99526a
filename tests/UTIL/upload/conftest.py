import json
import random

import pytest

from tests.ssh_server import home, server  # noqa: F401 - fixtures
from UTIL.upload.fetch import download_run
from UTIL.upload.settings import UploadConfig
from UTIL.upload.uploader import Uploader


class Site:
    """A small run folder, the server's folder for it, and a place for downloads."""

    note = "第 1 次 run; $(id) 'a'"

    def __init__(self, folder, running):
        self.folder, self.server, self.said = folder, running, []
        self.local, self.results = folder / "run", folder / "RESULT"
        self.remote = folder / "remote" / self.note
        self.write("info.json", json.dumps({"run_id": "first"}).encode())
        self.write("experiment.jsonc", b"{}")
        self.write("metrics.jsonl", b"{}\n")
        self.write("checkpoints/latest.pt", b"weights")
        self.write("checkpoints/best.pt", b"weights")
        self.write("backup_files/空 file.txt", b"")

    def write(self, name, content):
        """`content` may be a number of random bytes."""
        path = self.local / name
        path.parent.mkdir(parents=True, exist_ok=True)
        seeded = random.Random(name)
        path.write_bytes(seeded.randbytes(content) if isinstance(content, int) else content)

    def cfg(self, **changes):
        return UploadConfig(**self.server.settings(self.folder, **changes))

    def uploader(self, **changes):
        return Uploader(self.cfg(**changes), self.local, self.note, self.said.append)

    def upload(self, **changes):
        self.uploader(**changes).finish()

    def download(self, note=None, **changes):
        cfg, note = self.cfg(**changes), note or self.note
        return download_run(cfg, note, self.results, self.said.append, lambda done, total: None)

    @staticmethod
    def files(folder):
        """The contents of all but the hidden files and the manifest."""
        paths = [path for path in folder.rglob("[!.]*") if path.is_file()]
        found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return {name: data for name, data in found.items() if name != "manifest.json"}

    def in_step(self):
        return self.files(self.remote) == self.files(self.local)


@pytest.fixture
def site(tmp_path, server, monkeypatch):  # noqa: F811
    monkeypatch.setattr("UTIL.upload.connection.FIRST_PAUSE_S", 0.0)
    return Site(tmp_path, server)
