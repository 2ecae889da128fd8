"""ONNX Runtime Web, which runs a live figure's networks in the browser."""

import base64
import gzip
import hashlib
import io
import json
import os
import tarfile
from collections.abc import Callable
from pathlib import Path
from urllib.error import URLError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from rlbook.core.files import atomic_write

# jsDelivr serves no package of over 150 MB unpacked. This has 145; 1.31 has 151.
VERSION = "1.30.0"
# The two files that are needed, each with its SHA-256 in base64.
FILES = {
    "ort.wasm.bundle.min.mjs": "EeZL2P/hG9GiovDWJ1/fu7pyYvC3a5m1PSKKiiLvPZA=",
    "ort-wasm-simd-threaded.wasm": "M5jBDQfSKb2Rs2RUjhMODlGo5XBLiMfAg+u+t4hC3uI=",
}
CDN = f"https://cdn.jsdelivr.net/npm/onnxruntime-web@{VERSION}/dist/"
NOTICE = f"ONNX Runtime Web {VERSION}, © Microsoft Corporation, under the MIT licence"


def pack(contents: bytes) -> str:
    """Return bytes as the text that a page's ``unpack`` reads."""
    return base64.b64encode(gzip.compress(contents, mtime=0)).decode()


def runtime_script() -> Path:
    """Return a script that holds the runtime, since ``file://`` pages cannot fetch.

    It is made once, from npm's package, and kept in the user's cache.

    Raises:
        OSError: If the package cannot be fetched, or is not the one expected.
    """
    wanted = {f"dist/{name}": digest for name, digest in FILES.items()}

    def join(files: list[bytes]) -> str:
        return f"// {NOTICE}\nself.rlbookRuntime = {json.dumps([*map(pack, files)])};\n"

    return npm_script("onnxruntime-web", VERSION, wanted, join)


def npm_script(
    name: str, version: str, wanted: dict[str, str], join: Callable[[list[bytes]], str]
) -> Path:
    """Return a script, made once from some files of a package with known hashes."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rlbook")
    if not (path := folder / f"{name}-{version}.js").exists():
        text = join(_download(name, version, wanted))
        with atomic_write(path) as scratch:
            scratch.write_text(text, "utf-8")
    return path


def _download(name: str, version: str, wanted: dict[str, str]) -> list[bytes]:
    mirror = os.environ.get("NPM_CONFIG_REGISTRY") or "https://registry.npmjs.org"
    try:
        url = urlsplit(f"{mirror.strip().rstrip('/')}/{name}/-/{name}-{version}.tgz")
        login, _, host = url.netloc.rpartition("@")
        request = Request(f"{url.scheme}://{host}{url.path}")
        if login:
            token = base64.b64encode(unquote_to_bytes(login)).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urlopen(request, timeout=60) as response:
            package = io.BytesIO(response.read())
        with tarfile.open(fileobj=package) as archive:
            members = [archive.extractfile(f"package/{path}") for path in wanted]
            files = [member.read() for member in members if member]
    except Exception as error:
        # Not the error's own text, which may quote the address and its password.
        reason = error.reason if isinstance(error, URLError) else type(error).__name__
        raise OSError(
            f"A page that works offline needs {name} {version}, which could "
            f"not be fetched from npm: {reason}. Connect once, or give a mirror's "
            "address in NPM_CONFIG_REGISTRY, with any password percent-encoded."
        ) from None
    hashes = [base64.b64encode(hashlib.sha256(x).digest()).decode() for x in files]
    if hashes != list(wanted.values()):
        raise OSError(f"npm gave {name} {version} with the wrong hash.")
    return files
