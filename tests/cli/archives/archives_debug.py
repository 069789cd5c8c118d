"""A debug package serves its package, whichever comes first."""

import json

from harness.archives import ArchiveTest, blob_of, deb, docker, gz, tar, tree_of
from harness.recipes import ONLY_DEBUG_FRAME, make

WITH_ID = f"gcc {ONLY_DEBUG_FRAME} hello.c -Wl,--build-id=0xabcdef0123456789"
WITHOUT_ID = f"gcc {ONLY_DEBUG_FRAME} hello.c -Wl,--build-id=none"
BY_ID = "usr/lib/debug/.build-id/ab/cdef0123456789.debug"
BY_LINK = "usr/lib/debug/usr/bin/hello.debug"
LINKED = "--add-gnu-debuglink=hello.debug"


def split(recipe, binary_flags="", debug_flags="--only-keep-debug"):
    binary = make(f"objcopy {debug_flags} a.out hello.debug;"
                  f"objcopy --strip-all {binary_flags} a.out", make(recipe))
    return tree_of({"hello": binary}) / "hello", binary.with_name("hello.debug")


BINARY, DEBUG = split(WITH_ID)


class DebugPackages(ArchiveTest):
    def assert_as_unpacked(self, report, binary=BINARY, debug=DEBUG):
        options = ("--debug-dir", tree_of({BY_ID: debug, "hello.debug": debug}))
        name, blob = blob_of(binary, *options)
        self.assertNotEqual(blob, blob_of(binary)[1])
        self.assertEqual((self.store / name).read_bytes(), blob)
        file, = [file for file in report["files"] if file["path"].endswith("/hello")]
        self.assertEqual((file["status"], "debug_file" in file["sources"]), ("built", True))
        self.assertEqual(report["skipped_files"], [])
        self.clear()

    def test_ways_to_name_the_debug_file(self):
        compressed = "--only-keep-debug --compress-debug-sections={}".format
        for name, (binary, debug), place in (
                ("build ID", (BINARY, DEBUG), BY_ID),
                ("zlib", split(WITH_ID, "", compressed("zlib")), BY_ID),
                ("zstd", split(WITH_ID, "", compressed("zstd")), BY_ID),
                ("link", split(WITH_ID, LINKED), BY_LINK),
                ("link and CRC", split(WITHOUT_ID, LINKED), BY_LINK),
                ("unstripped copy", split(WITH_ID, LINKED, ""), BY_LINK)):
            self.write("a.deb", deb({"usr/bin/hello": binary}))
            self.write("symbols.deb", deb({place: debug}))
            for order in (("a.deb", "symbols.deb"), ("symbols.deb", "a.deb")):
                with self.subTest(name, order=order):
                    self.assert_as_unpacked(self.report("-j1", *order), binary, debug)

    def test_moved_binary(self):
        binary, debug = (split(f"{WITH_ID},-Ttext-segment={base} -shared -fPIC")[part]
                         for part, base in enumerate(("0x3000000000", "0")))
        self.write("a.deb", deb({"usr/bin/hello": binary, BY_ID: debug}))
        self.assert_as_unpacked(self.report("a.deb"), binary, debug)

    def test_ways_to_give_the_two(self):
        package, symbols = {"usr/bin/hello": BINARY}, {BY_ID: DEBUG}
        self.write("a.deb", deb(package))
        self.write("a-dbgsym.ddeb", deb(symbols))
        self.write("symbols", deb(symbols))
        self.write("both.tgz", gz(tar({**package, **symbols})))
        self.write("reversed.tar", tar({**symbols, **package}))
        self.write("bin/hello", BINARY.read_bytes())
        for name, run in {
                "by a telling name": lambda: self.report("a.deb", "a-dbgsym.ddeb"),
                "with no suffix": lambda: self.report("symbols", "a.deb"),
                "in one archive": lambda: self.report("both.tgz"),
                "debug file first": lambda: self.report("-j3", "reversed.tar"),
                "package on a pipe": lambda: self.piped(deb(package), "symbols"),
                "debug package on a pipe": lambda: self.piped(deb(symbols), "a.deb"),
                "a later layer on a pipe": lambda: self.piped(docker(tar(package), tar(symbols))),
                "forced": lambda: self.report("--force", "both.tgz", "symbols"),
                "a file beside it": lambda: self.report("bin/hello", "a-dbgsym.ddeb"),
                "--debug-dir": lambda: self.report("a.deb", "--debug-dir", tree_of(symbols)),
        }.items():
            with self.subTest(name):
                self.assert_as_unpacked(run())

    def test_without_a_folder_for_temporary_files(self):
        self.env["TMPDIR"] = str(self.dir / "absent")
        self.assert_as_unpacked(self.piped(gz(tar({"bin/hello": BINARY, BY_ID: DEBUG}))))

    def test_one_that_comes_in_a_later_run(self):
        def statuses(*names):
            return [(file["status"], "debug_file" in file["sources"])
                    for file in self.report(*names)["files"]]

        self.write("a.deb", deb({"usr/bin/hello": BINARY}))
        self.write("symbols.deb", deb({BY_ID: DEBUG}))
        self.assertEqual(statuses("a.deb"), [("built", False)])
        self.assertEqual(statuses("a.deb", "symbols.deb"), [("built", True)])
        self.assertEqual(statuses("a.deb", "symbols.deb"), [("current", True)])
        self.assertEqual(statuses("a.deb"), [("current", True)])

    def test_files_that_are_not_its_debug_file(self):
        other = f"gcc {ONLY_DEBUG_FRAME} hello.c '-DPADDING=\"3\"' -Wl,--build-id"
        for name, binary, files in (
                ("another build ID", split(WITH_ID, LINKED)[0], {BY_LINK: split(other)[1]}),
                ("another CRC", split(WITHOUT_ID, LINKED)[0], {BY_LINK: split(f"{other}=none")[1]}),
                ("an unstripped copy elsewhere", BINARY, {"opt/full": make(WITH_ID)})):
            with self.subTest(name):
                self.clear()
                self.piped(tar({**files, "bin/hello": binary}))
                blob, data = blob_of(binary)
                self.assertEqual((self.store / blob).read_bytes(), data)

    def test_a_damaged_debug_package_is_not_used(self):
        self.write("a.deb", deb({"usr/bin/hello": BINARY}))
        self.write("a-dbg.tgz", gz(tar({BY_ID: DEBUG, "padding": bytes(200_000)}))[:-4] + bytes(4))
        done = self.deltac("build", "--json", "a-dbg.tgz", "a.deb", status=1)
        self.assertEqual([file["status"] for file in json.loads(done.stdout)["files"]],
                         ["failed", "built"])
        self.assert_store(BINARY)
