"""`make install` from a clone and from the archive, and libdeltac as its users get it."""
# Needs: git man-db

import os
import platform
import re
import shutil
from pathlib import Path

from harness.command import ROOT, CommandTest
from harness.inputs import PYTHON, expectations, fixture
from harness.loaded import LoaderTest
from harness.packaging import JOBS, WORK, compare_where_described, once, run, version
from harness.programs import ProfileTest, deep
from witness.file_id import file_key
from witness.ranges import Verdict
from witness.readelf import expected_ranges

PREFIX = WORK / "prefix"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
INSTALLED = """
    bin/deltac bin/dh_deltac etc/deltac.conf include/deltac.h lib/libdeltac.so
    lib/pkgconfig/libdeltac.pc lib/rpm/macros.d/macros.deltac lib/systemd/system/deltac.service
    libexec/deltac/brp-deltac libexec/deltac/rescan share/bash-completion/completions/deltac
    lib/tmpfiles.d/deltac.conf share/man/man1/deltac.1 share/man/man1/dh_deltac.1
    share/perl5/Debian/Debhelper/Sequence/deltac.pm lib/systemd/system/deltac-watch.service
    libexec/deltac/watch
""".split()


def build(tree, prefix):
    run("./configure", f"--prefix={prefix}", "--disable-dependency-tracking", "CFLAGS=-O0",
        cwd=tree)
    run("make", f"-j{JOBS}", cwd=tree)


def files_under(folder):
    return {path for path in folder.rglob("*") if not path.is_dir()}


@once
def clone():
    """A built clone of the working tree, with what is not committed yet."""
    git = ("git", f"--git-dir={WORK}/origin.git", f"--work-tree={ROOT}")
    run("git", "init", "--bare", "origin.git")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--message=All", cwd=ROOT)
    run("git", "clone", f"file://{WORK}/origin.git", "clone")
    run("autoreconf", "--install", "clone")
    build(WORK / "clone", PREFIX)
    run("make", "-C", "clone", "install")
    run("make", "-C", "clone", "dist")
    # Nothing that is installed may lean on the tree.
    return (WORK / "clone").rename(WORK / "moved")


class FromClone:
    def setUp(self):
        if not (ROOT / ".gitignore").exists():
            self.skipTest("needs a checkout")
        super().setUp()
        self.clone = clone()

    def flags(self, *kinds):
        return run("pkg-config", *kinds, "libdeltac",
                   PKG_CONFIG_PATH=f"{PREFIX}/lib/pkgconfig").split()

    def example(self, *args, status=0, **env):
        run("cc", ROOT / "examples/rules.c", *self.flags("--cflags", "--libs"),
            "-o", self.dir / "rules")
        return run(self.dir / "rules", *args, status=status, LD_LIBRARY_PATH=f"{PREFIX}/lib", **env)


class Install(FromClone, CommandTest):
    def assert_builds_python(self, prefix):
        run(prefix / "bin/deltac", "build", PYTHON, DELTAC_STORE=self.store)
        self.deltac("validate", self.stored_blob(PYTHON), "--against", PYTHON)

    def test_clone(self):
        self.assert_builds_python(PREFIX)
        self.assertEqual(run("git", "-C", self.clone, "diff", "--name-only"), "")

    def test_archive_honours_prefix_and_destdir(self):
        run("tar", "-xf", self.clone / f"deltac-{version()}.tar.gz", cwd=self.dir)
        tree, prefix, stage = self.dir / f"deltac-{version()}", self.dir / "opt", self.dir / "stage"
        staged = stage / prefix.relative_to("/")
        build(tree, prefix)
        run("make", "install", f"DESTDIR={stage}", cwd=tree)
        self.assertFalse(prefix.exists())
        self.assertEqual(files_under(stage), files_under(staged))
        self.assertLessEqual({staged / name for name in INSTALLED}, files_under(stage))
        for path in files_under(stage):
            self.assertNotIn(bytes(stage), path.read_bytes(), path)
        self.assertIn(f"ExecStart={prefix}/libexec/deltac/rescan",
                      (staged / "lib/systemd/system/deltac.service").read_text())
        self.assertIn(f"{prefix}/etc/deltac.conf", (staged / "libexec/deltac/rescan").read_text())
        self.assert_builds_python(staged)

        config = staged / "etc/deltac.conf"
        self.assertEqual(config.stat().st_mode & 0o777, 0o600)
        config.write_text("LAYOUT=otel-2026\n")
        for goal in ("install", "uninstall"):
            run("make", goal, f"DESTDIR={stage}", cwd=tree)
            self.assertEqual(config.read_text(), "LAYOUT=otel-2026\n")
        self.assertEqual(files_under(stage), {config})

    def test_manual_pages_are_found(self):
        for page in ("deltac", "dh_deltac"):
            text = run("man", "-M", PREFIX / "share/man", page)
            self.assertIn("sidecar", text)
            self.assertNotRegex(text, r"@\w+@")


class Configure(FromClone, CommandTest):
    def configure(self, *options, status=0, **env):
        """What configure prints, for the archive's sources. It writes into self.dir."""
        source = WORK / f"deltac-{version()}"
        if not source.exists():
            run("tar", "-xf", self.clone / f"{source.name}.tar.gz")
        return run(source / "configure", "--disable-dependency-tracking", *options, cwd=self.dir,
                   status=status, **env)

    def variable(self, name):
        return run("make", "-s", f"--eval=show: ; @echo $({name})", "show", cwd=self.dir).strip()

    def path_without_clang(self):
        folder = self.dir / "bin"
        folder.mkdir()
        for tool in Path("/usr/bin").iterdir():
            if not tool.name.startswith("clang"):
                (folder / tool.name).symlink_to(tool)
        return folder

    def test_systemd_files_go_where_it_says_unless_the_prefix_is_private(self):
        self.write("systemd.pc", b"systemdsystemunitdir=/opt/os/units\ntmpfilesdir=/opt/os/tmp\n"
                                 b"Name: systemd\nDescription: systemd\nVersion: 1\n")
        system = ["/opt/os/units", "/opt/os/tmp"]
        for options, expected in (
                ((), system), (("--prefix=/usr",), system), (("--prefix=/opt/os",), system),
                (("--prefix=/opt/o",), ["/opt/o/lib/systemd/system", "/opt/o/lib/tmpfiles.d"]),
                (("--with-unitdir=/here", "--with-tmpfilesdir=/there"), ["/here", "/there"])):
            with self.subTest(" ".join(options)):
                self.configure("--config-cache", *options, PKG_CONFIG_PATH=self.dir)
                self.assertEqual([self.variable("unitdir"), self.variable("tmpfilesdir")], expected)

    def test_newest_working_clang_is_found_by_its_version(self):
        folder = self.path_without_clang()
        self.assertIn("need clang 13 or later", self.configure(status=1, PATH=folder))
        for name in ("clang-9", "clang-40"):
            (folder / name).symlink_to("/usr/bin/clang")
        (folder / "clang-41").symlink_to("/usr/bin/false")
        self.configure(PATH=folder)
        self.assertEqual(self.variable("CLANG"), "clang-40")

    def test_bpf_code_gets_the_headers_that_cc_gets(self):
        (self.dir / "elsewhere/asm").mkdir(parents=True)
        header = self.write("elsewhere/asm/types.h", b"#include <asm-generic/types.h>\n")
        self.configure(f"CC=cc -isystem {self.dir}/elsewhere")
        self.assertIn(f" {header}\n", run("make", "tools/profile/profile.bpf.o", "CLANG=clang -H",
                                          cwd=self.dir))

    def test_without_bpf(self):
        """Neither clang, nor libbpf's package, nor its headers are to be had."""
        self.write("poison/bpf/bpf.h", b"#error\n")
        self.write("poison/bpf/libbpf.h", b"#error\n")
        self.write("poison/libbpf.pc", b"Name: libbpf\nDescription: too old\nVersion: 0.1\n")
        env = {"PATH": str(self.path_without_clang()), "PKG_CONFIG_PATH": self.dir / "poison"}
        self.configure("--disable-bpf", "--enable-werror", "CFLAGS=-O0",
                       f"CPPFLAGS=-I{self.dir}/poison", **env)
        run("make", f"-j{JOBS}", cwd=self.dir, **env)
        for built in ("deltac", ".libs/libdeltac.so"):
            self.assertNotIn("libbpf", run("readelf", "--dynamic", self.dir / built))

        def deltac(*args, status=0):
            return run(self.dir / "deltac", *args, status=status, DELTAC_STORE=self.store)

        elf = self.write("root/usr/lib/frames.so", fixture("x86_64/frames.s").read_bytes())
        for args in (["build", elf], ["id", elf], ["info", elf], ["dump", elf], ["audit", elf],
                     ["lookup", elf, "0"], ["validate", self.stored_blob(elf), "--against", elf],
                     ["sidecar", "--package", "frames", self.dir / "root"]):
            self.assertTrue(deltac(*args), args)
        self.assertIn("reached the root", deltac("stack", str(os.getpid())))
        shutil.rmtree(self.dir / "root")
        self.assertIn("1 removed from the store", deltac("gc"))
        for args in (["load", elf], ["list"], ["unload", "--all"], ["profile", "--all"],
                     ["gc", "--layout", "native"], ["lookup", "--pin-dir", "pins", elf, "0"]):
            self.assertIn("built without BPF", deltac(*args, status=1))

    def test_missing_function_is_named(self):
        self.assertIn("the C library lacks memfd_create",
                      self.configure("CPPFLAGS=-Dmemfd_create=nonesuch", status=1))


class Library(FromClone, CommandTest):
    def test_example_prints_the_rules(self):
        cases = expectations("x86_64/frames.s")
        lines = self.example(fixture("x86_64/frames.s"), *(hex(at) for _, at, _ in cases))
        self.assertEqual(lines.splitlines()[1:], [f"{at:#x} {answer}" for _, at, answer in cases])

    def test_example_reports_bad_input(self):
        self.assertIn("not an ELF file", self.example(ROOT / "LICENSE", status=1))

    def test_header_serves_c_and_cxx(self):
        source = self.write("user.c", b"#include <deltac.h>\n"
                            b"int main(void) { deltac_blob_free(NULL); return 0; }\n")
        for compiler in (("gcc", "-std=c11"), ("clang", "-std=c11"), ("g++", "-std=c++11"),
                         ("clang++", "-xc++", "-std=c++17")):
            with self.subTest(compiler[0]):
                run(*compiler, *STRICT, source, *self.flags("--cflags", "--libs"),
                    "-o", self.dir / "user")
                run(self.dir / "user", LD_LIBRARY_PATH=f"{PREFIX}/lib")

    def test_only_the_declared_functions_are_exported_and_have_versions(self):
        listing = run("nm", "--dynamic", "--defined-only", PREFIX / "lib/libdeltac.so")
        exported = [name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"]
        for name in exported:
            self.assertRegex(name, r"^deltac_\w+@@?DELTAC_[\d.]+$")
        header = (PREFIX / "include/deltac.h").read_text()
        self.assertEqual({name.split("@")[0] for name in exported},
                         set(re.findall(r"(?m)^\w.*\b(deltac_\w+)\(", header)))

    def test_command_does_not_load_the_library(self):
        needed = run("readelf", "--dynamic", PREFIX / "bin/deltac")
        self.assertIn("libzstd", needed)
        self.assertNotIn("libdeltac", needed)


class LibraryLoads(FromClone, LoaderTest):
    layout = "native"

    def test_example_loads(self):
        self.example(PYTHON, DELTAC_PIN_DIR=self.pin_dir)
        self.assertEqual(self.pins().keys(), {file_key(PYTHON)})
        tally = compare_where_described(self.pins(), file_key(PYTHON), expected_ranges(PYTHON))
        self.assertEqual(set(tally.counts), {Verdict.EXACT}, tally)


class BpfHeader(FromClone, ProfileTest):
    def test_example_builds_from_installed_files_and_unwinds(self):
        run("clang", "-target", "bpf", "-O2", "-g", "-Wall", "-Werror", *self.flags("--cflags"),
            "-idirafter", f"/usr/include/{platform.machine()}-linux-gnu",
            "-c", ROOT / "examples/unwind.bpf.c", cwd=self.dir)
        run("cc", ROOT / "examples/unwind.c", *self.flags("--cflags", "--libs"), "-lbpf",
            "-o", self.dir / "unwind")
        child = self.start(deep(), "call")
        printed = run(self.dir / "unwind", self.dir / "unwind.bpf.o", str(child.pid),
                      deep(), "probed", LD_LIBRARY_PATH=f"{PREFIX}/lib", DELTAC_STORE=self.store)
        self.assertRegex(printed, r"(?s)\A#0 .* (0x\w+)\n(#\d+ \1\n){98}.*\nroot\n\Z")
