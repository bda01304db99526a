import json

import pytest

from UTIL.upload.secrets import copy_without_secrets, redact

SECRET = 'a"b 马\\'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_copied_config_keeps_all_but_its_passwords(tmp_path, encoding, ascii_only):
    config = {"upload": {"pwd": "overridden", "usr": "我"}, "ops": f"login {SECRET}"}
    source = tmp_path / "config.jsonc"
    source.write_text(json.dumps(config, ensure_ascii=ascii_only), encoding)
    assert copy_without_secrets(source, tmp_path / "copy", [SECRET]) == [source]
    copied = json.loads((tmp_path / "copy").read_text(encoding))
    assert copied == {"upload": {"pwd": None, "usr": "我"}, "ops": "login [redacted]"}


def test_a_folder_is_copied_without_the_results_within_it(tmp_path):
    files = {"a.bin": bytes(range(256)), "empty": b"", "src/b.py": f"p = {SECRET!r}".encode()}
    for name, content in (files | {"RESULT/old/x": b"x", "run/experiment.jsonc": b""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    target = tmp_path / "RESULT/new/backup_files"
    assert copy_without_secrets(tmp_path, target, [SECRET]) == [tmp_path / "src/b.py"]
    copies = [path for path in target.rglob("*") if path.is_file()]
    copied = {str(path.relative_to(target)): path.read_bytes() for path in copies}
    assert copied == files | {"src/b.py": b"p = '[redacted]'"}


def test_text_without_secrets_is_left_alone():
    assert redact("plain text", ["", SECRET]) == "plain text"
