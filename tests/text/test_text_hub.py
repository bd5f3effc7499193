"""Models by name, from a small hub of our own on the loopback interface."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import require_module, run_python

from acl_py.text import Encoder
from text import text_folders, text_models

require_module("huggingface_hub")
COMMIT = "c0ffee" * 6 + "1234"


@pytest.fixture
def hub(tmp_path):
    """The model "mirror/model" lacks the header by which the real hub says that a file does not exist."""
    folder = text_folders.write(tmp_path / "model", *text_models.encoder())
    text_folders.write_files(folder, text_folders.sentence_files("Normalize", pooling_mode="max"))

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            owner, _, _, _, name = [*self.path[1:].split("/", 4), "", "", "", ""][:5]
            exists = owner != "nobody" and (folder / name).is_file()
            data = (folder / name).read_bytes() if exists else b""
            self.send_response(200 if exists else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            if not exists and owner != "mirror":
                self.send_header("X-Error-Code", "RepoNotFound" if owner == "nobody" else "EntryNotFound")
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_online_and_then_offline(tmp_path, hub):
    folder, address = hub
    prelude = f"""
        import warnings, pytest
        from acl_py.text import Encoder

        def check(name):
            assert Encoder(name).embed("text").tolist() == {Encoder(folder).embed("text").tolist()}
    """
    online = """
        check("real/model")
        check("mirror/model")
        pytest.raises(FileNotFoundError, Encoder, "nobody/model").match("nobody/model is no folder")
    """
    offline = """
        with pytest.warns(UserWarning, match="of mirror/model is not in the offline cache"):
            check("mirror/model")
            pytest.raises(FileNotFoundError, Encoder, "other/model").match("other/model .*config.json")
        warnings.simplefilter("error", UserWarning)
        check("real/model")
    """
    environment = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
    environment |= {"HF_ENDPOINT": address, "HF_TOKEN": "", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    run_python(prelude + online, HF_HUB_OFFLINE="0", **environment)
    run_python(prelude + offline, HF_HUB_OFFLINE="1", **environment)
