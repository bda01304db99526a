"""Uploads one run's folder: in the background while it trains, and once more at its end."""

import copy
import shlex
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from UTIL.errors import Interrupted, UploadError
from UTIL.signals import never
from UTIL.upload.local_run import LocalRun
from UTIL.upload.manifest import Progress, is_plain_path
from UTIL.upload.settings import PASSWORD_VARIABLE, UploadConfig

HURRIED_TIMEOUT_S = 3.0


class Uploader:
    """With no server configured it does nothing."""

    def __init__(
        self, cfg: UploadConfig, run_folder: Path, note: str, say: Callable[[str], None]
    ) -> None:
        self._cfg = cfg
        self._run = LocalRun(run_folder, cfg.include_resume_states)
        self._note = Path(note).as_posix()
        self._say = say
        self._wanted = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve_requests, name="upload", daemon=True)

    def request(self) -> None:
        """Upload in the background. Requests that come during an upload make one more."""
        if self._cfg.addr and not self._closed.is_set():
            self._wanted.set()
            if not self._thread.ident:
                self._thread.start()

    def close(self) -> None:
        """Cut a background upload short. What it has sent is not sent again."""
        self._closed.set()
        self._wanted.set()
        if self._thread.ident:
            self._thread.join()

    def finish(self, stop: Callable[[], bool] = never, progress: Progress | None = None) -> None:
        """Upload and wait, until `stop()`. Raises `UploadError`.

        A run that has already been told to stop still uploads, but waits for no dead server.
        """
        self.close()
        if not self._cfg.addr:
            return
        cfg = copy.copy(self._cfg)
        if stop():
            cfg.retries, cfg.timeout_s, stop = 0, min(cfg.timeout_s, HURRIED_TIMEOUT_S), never
        try:
            count = len(self._upload(cfg, stop, progress))
        except UploadError as error:
            raise UploadError(self._failure(str(error))) from None
        except Interrupted:
            raise UploadError(self._failure("it was interrupted.")) from None
        place = f"{cfg.remote_dir.rstrip('/')}/{self._note} on {cfg.addr}"
        self._say(f"Uploaded {count} changed file{'s' * (count != 1)} to {place}.")

    def _serve_requests(self) -> None:
        last_failure = ""
        while self._wanted.wait():
            self._wanted.clear()
            if self._closed.is_set():
                return
            try:
                self._upload(self._cfg, self._closed.is_set, None)
                last_failure = ""
            except Interrupted:
                return
            except UploadError as error:
                if str(error) != last_failure:
                    self._say(
                        f"Training goes on, but an upload to {self._cfg.addr} failed: {error}"
                    )
                last_failure = str(error)

    def _upload(
        self, cfg: UploadConfig, stop: Callable[[], bool], progress: Progress | None
    ) -> list[str]:
        from UTIL.upload.connection import with_retries  # paramiko is slow to import
        from UTIL.upload.send import send_run

        if not is_plain_path(self._note):
            raise UploadError(f"the note {self._note!r} must name a visible folder in remote_dir.")
        report = progress or (lambda done, total: None)
        return with_retries(
            cfg,
            lambda session: send_run(
                session, self._run, cfg.remote_dir, self._note, self._say, report
            ),
            stop,
        )

    def _failure(self, cause: str) -> str:
        program = "python main.py" if Path(sys.argv[0]).name == "main.py" else "teamfold"
        password = f", with the password in {PASSWORD_VARIABLE}" if self._cfg.pwd else ""
        return (
            f"Upload to {self._cfg.addr} failed: {cause}\n"
            f"The run is safe in {self._run.folder}. To try again{password}:\n"
            f"  {program} upload {shlex.quote(str(self._run.folder))}"
        )
