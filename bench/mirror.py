"""Real inputs from this system's Debian mirror: a sample of its release, and an image."""

import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

STRIDE = 80
FIELD = re.compile(r"^(Package|Version|Architecture|Size|Filename): (.*)", re.M)
NAMED = ("libc6", "libc6-dbg", "libllvm14")
# Programs to run in the image, and the libraries that deltac needs there.
IN_IMAGE = ("python3-minimal,git,openssl,sqlite3,xz-utils,jq,lua5.4,"
            "libbpf1,libdw1,libjansson4,libzydis4.0,libcurl4")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    machine: str
    size: int
    folder: str  # in the mirror; it has all the packages of one source

    @property
    def file_name(self) -> str:
        return f"{self.name}_{self.version.replace(':', '%3a')}_{self.machine}.deb"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def suite() -> str:
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def index(field: str) -> str:
    return output("apt-get", "indextargets", "--format", f"$({field})", "Created-By: Packages",
                  f"Release: {suite()}", "Component: main").splitlines()[0]


def release() -> list[Package]:
    """The main component, from the list that `apt-get update` has left."""
    packages = []
    for stanza in output("/usr/lib/apt/apt-helper", "cat-file", index("FILENAME")).split("\n\n"):
        if found := dict(FIELD.findall(stanza)):
            packages.append(Package(found["Package"], found["Version"], found["Architecture"],
                                    int(found["Size"]), found["Filename"].rpartition("/")[0]))
    return packages


def sample(packages: list[Package]) -> list[Package]:
    """A systematic sample in order of size, so that large packages get their true share."""
    return sorted(packages, key=lambda p: (p.machine, p.size, p.name))[STRIDE // 2::STRIDE]


def download(packages: list[Package], pool: Path) -> None:
    pool.mkdir(parents=True, exist_ok=True)
    missing = [f"{p.name}={p.version}" for p in packages if not (pool / p.file_name).exists()]
    if missing:
        subprocess.run(["apt-get", "-qq", "download", *missing], cwd=pool, check=True)


def bootstrap(root: Path) -> None:
    if root.exists():
        return
    partial = root.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    output("unshare", "-m", "debootstrap", "--variant=minbase", f"--include={IN_IMAGE}", suite(),
           partial, index("REPO_URI"))
    for cache in ("var/cache/apt", "var/lib/apt/lists"):
        shutil.rmtree(partial / cache)
    partial.rename(root)


def pack_image(root: Path, oci: Path, docker: Path) -> None:
    """An OCI folder with a gzip layer, and the archive that `docker save` would write."""
    if docker.exists():
        return
    shutil.rmtree(oci, ignore_errors=True)
    output("umoci", "init", "--layout", oci)
    output("umoci", "new", "--image", f"{oci}:app")
    output("umoci", "insert", "--image", f"{oci}:app", root, "/")
    output("skopeo", "copy", "--quiet", f"oci:{oci}:app", f"docker-archive:{docker}:app:latest")


class Inputs:
    """They are fetched once, and take about 2 GB."""

    def __init__(self, folder: Path) -> None:
        self.pool, self.root = folder / "pool", folder / "root"
        self.oci, self.docker = folder / "oci", folder / "image.tar"
        self.release = release()
        self.sample = sample(self.release)
        download(self.sample, self.pool)
        self.named = {p.name: folder / "named" / p.file_name for p in self.release
                      if p.name in NAMED}
        download([p for p in self.release if p.name in NAMED], folder / "named")
        bootstrap(self.root)
        pack_image(self.root, self.oci, self.docker)
