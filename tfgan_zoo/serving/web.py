"""A static directory that samples in a browser, with a pinned LiteRT.js."""

import base64
import hashlib
import http.client
import io
import json
import shutil
import tarfile
import urllib.request
from pathlib import Path

from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.storage import files
from tfgan_zoo.storage.metadata import METADATA_FILE, ModelMetadata

RUNTIME_VERSION = "2.5.3"
ARCHIVE_HASHES = {
    "core": "PlGmbMOq9WitX7FO0jhbdJw9GthatsyuCQXjTt/wJZo0"
    "FLaw48q4tz8IwqgqCIkviYGr9OFDL1kCnN4nzWoyJQ==",
    "wasm-utils": "4fJiw6tBQnIs+0jH/OQ16nYOiSl8/+zZnn5h2ul8aTKH"
    "i05sVqZW580Tmk78pC2kT39A9OYBVdFawteZ/sI1kQ==",
}
"""The SHA-512 of each @litertjs package, as npm publishes it."""
REGISTRY, CDN = "https://registry.npmjs.org", "https://cdn.jsdelivr.net/npm"
_WASM_FILES = [
    f"wasm/litert_wasm_{kind}internal.{end}" for kind in ("", "compat_") for end in ("js", "wasm")
]
_PACKAGE_FILES = {"core": ["dist/index.js", *_WASM_FILES], "wasm-utils": ["dist/index.js"]}


def write_page(directory: Path, metadata: ModelMetadata, offline: bool, previous: Path) -> None:
    """Write all files but the generator. The page stays offline if the `previous` one was."""
    if not isinstance(metadata.spec, ImageSpec):
        raise ZooError(f"the web format needs images, not {metadata.spec.describe()}")
    has_runtime = (previous / "litert").is_dir()
    directory.mkdir()
    for source in filter(
        Path.is_file, (catalog.get_resource_directory("export") / "web").iterdir()
    ):
        shutil.copyfile(source, directory / source.name)
    base_urls = {
        name: f"./litert/{name}"
        if offline or has_runtime
        else f"{CDN}/@litertjs/{name}@{RUNTIME_VERSION}"
        for name in _PACKAGE_FILES
    }
    imports = {
        f"@litertjs/{name}": f"{base_url}/dist/index.js" for name, base_url in base_urls.items()
    }
    imports["@litertjs/core/wasm/"] = f"{base_urls['core']}/wasm/"
    page = (directory / "index.html").read_text("utf-8")
    page = page.replace("IMPORT_MAP", json.dumps({"imports": imports}))
    (directory / "index.html").write_text(page, "utf-8")
    (directory / METADATA_FILE).write_bytes(metadata.encode())
    if has_runtime and not offline:
        shutil.copytree(previous / "litert", directory / "litert")
    for name, archive in fetch_runtime_archives().items() if offline else ():
        with tarfile.open(fileobj=io.BytesIO(archive)) as package:
            for member in (*_PACKAGE_FILES[name], "package.json"):  # The last names the licence.
                content, target = (
                    package.extractfile(f"package/{member}"),
                    directory / base_urls[name] / member,
                )
                assert content
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content.read())


def fetch_runtime_archives() -> dict[str, bytes]:
    """Return the npm packages, which are downloaded once and verified on each use."""
    archives = {}
    for name, expected in ARCHIVE_HASHES.items():
        path = files.get_cache_directory("web") / f"{name}-{RUNTIME_VERSION}.tgz"
        if not path.exists() or _compute_hash(path.read_bytes()) != expected:
            url = f"{REGISTRY}/@litertjs/{name}/-/{path.name}"
            try:
                with urllib.request.urlopen(url, timeout=60) as response:
                    content = response.read()
            except (OSError, http.client.HTTPException) as error:
                raise ZooError(
                    f"could not fetch {url} ({summarize_error(error)}); put it at {path}"
                ) from error
            if _compute_hash(content) != expected:
                raise ZooError(f"{url} does not have its pinned checksum")
            files.write_atomic(path, content)
        archives[name] = path.read_bytes()
    return archives


def _compute_hash(content: bytes) -> str:
    return base64.b64encode(hashlib.sha512(content).digest()).decode()
