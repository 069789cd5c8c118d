"""deltac's Debian packages, dh_deltac, the dpkg trigger and the rescan behind it."""
# Needs: debhelper lintian systemd systemd-dev

import re
import shutil
import subprocess

from harness.command import ROOT
from harness.consumers import bpf_object
from harness.packaging import (DEBUG_FRAME, JOBS, LIBRARY, PROGRAM, TOY_FILES, WORK,
                               ScratchRootTest, copy_toy, once, release_tree, run, version)

RESCAN = "/usr/libexec/deltac/rescan"
NEW_PIDS = ("unshare", "--pid", "--fork", "--mount-proc")


@once
def own_packages():
    tree = release_tree(WORK / "own")
    run("dpkg-buildpackage", "--no-sign", f"--jobs={JOBS}", cwd=tree,
        DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym", DEB_CFLAGS_APPEND="-g0")
    return tree.parent


def deb(folder, name):
    path, = folder.glob(f"{name}_*.deb")
    return path


class DebianTest(ScratchRootTest):
    def setUp(self):
        super().setUp()
        self.install(own_packages(), "deltac", "dh-deltac")

    def install(self, folder, *names, **options):
        return self.inside("dpkg", "--install", *(deb(folder, name) for name in names), **options)

    def toy(self, name="first", **env):
        """The folder of the toy's packages. Each name is built once."""
        folder = WORK / name
        if not folder.exists():
            self.inside("dpkg-buildpackage", "--no-sign", "-b", cwd=copy_toy(folder / "toy"), **env)
        return folder

    def configure(self, text):
        self.path("/etc/deltac.conf").write_text(text)


class OwnPackages(DebianTest):
    def test_lintian_has_no_complaint(self):
        changes, = own_packages().glob("*.changes")
        self.assertIn(f"_{version()}_", changes.name)
        self.assertNotRegex(run("lintian", "--fail-on", "error,warning", changes), r"(?m)^[EW]: ")

    def test_command_depends_on_the_libraries_that_it_opens_later(self):
        depends = run("dpkg-deb", "--field", deb(own_packages(), "deltac"), "Depends")
        for library in ("libbpf", "libdw", "libelf", "libjansson", "libzydis", "zlib"):
            self.assertIn(library, depends)

    def test_installed_command_works(self):
        self.assert_builds_python()
        self.inside("dpkg", "--purge", "deltac", "dh-deltac")
        for gone in ("/var/cache/deltac", "/etc/deltac.conf", "/usr/bin/deltac"):
            self.assertFalse(self.path(gone).exists(), gone)

    def test_installed_command_wraps_a_tool(self):
        programs = ROOT / "tests/guest/programs"
        run("gcc", "-O2", programs / "stock.c", "-lbpf", "-o", self.path("/run/stock"))
        shutil.copy(bpf_object(programs / "stock.bpf.c"), self.path("/run/stock.bpf.o"))
        alone = (*NEW_PIDS, "sh", "-ec", 'mount --bind /proc "$0/proc"; '
                 'mount --bind /sys "$0/sys"; "$@"; exit', self.root)
        self.assertIn("deltac: 7 of 7 user stacks were whole\n",
                      self.inside("deltac", "wrap", "/run/stock", "/run/stock.bpf.o",
                                  wrapper=alone))

    def test_passwords_in_the_configuration_stay_private(self):
        config = self.path("/etc/deltac.conf")
        self.configure("DELTAC_URLS=file:///a file://me:secret@localhost/b\n")
        config.chmod(0o644)
        self.install(own_packages(), "deltac")
        self.assertEqual(config.stat().st_mode & 0o777, 0o640)
        said = self.inside("/usr/libexec/deltac/rescan")
        self.assertIn("has an error", said)
        self.assertNotIn("secret", said)

    def test_example_builds_with_the_library_packages(self):
        self.install(own_packages(), "libdeltac0", "libdeltac-dev")
        flags = self.inside("pkg-config", "--cflags", "--libs", "libdeltac").split()
        self.inside("cc", own_packages() / f"deltac-{version()}/examples/rules.c", *flags,
                    "-o", "/run/rules")
        self.assertIn("has answers for", self.inside("/run/rules", "/usr/bin/deltac"))
        for shipped in ("include/deltac/trace.bpf.h", "share/doc/libdeltac-dev/examples/leaks.h"):
            self.assertIn(f"/usr/{shipped}", self.inside("dpkg", "--listfiles", "libdeltac-dev"))

    def test_tmpfiles_makes_the_folder_of_native_pins(self):
        self.inside("rm", "-rf", "/sys/fs/bpf/deltac/native")
        self.inside("systemd-tmpfiles", "--create", "deltac.conf")
        self.assertEqual(self.inside("stat", "--format=%F %a %U", "/sys/fs/bpf/deltac/native"),
                         "directory 755 root\n")

    def test_watcher_is_enabled_and_takes_its_options(self):
        self.assertEqual(self.inside("systemd-analyze", "verify", "--man=no",
                                     "deltac-watch.service"), "")
        self.assertEqual(self.inside("systemctl", "--root=/", "is-enabled", "deltac-watch"),
                         "enabled\n")
        with self.path("/etc/deltac.conf").open("a") as config:
            config.write("PIN_DIR=/sys/fs/bpf/own WATCH_OPTIONS='--max-memory 1M'\n")
        alone = ("unshare", "-m", "-pf", f"--mount-proc={self.root}/proc")
        self.assertIn("/sys/fs/bpf/own: --max-memory is too low",
                      self.inside("/usr/libexec/deltac/watch", status=1, wrapper=alone))

    def test_unit_loads_into_empty_maps(self):
        self.install(self.toy(), "toy")
        unit = self.path("/lib/systemd/system/deltac.service").read_text()
        self.assertEqual(self.inside("systemd-analyze", "verify", "--man=no", "deltac.service"), "")
        self.assertEqual(self.inside("systemctl", "--root=/", "is-enabled", "deltac"), "enabled\n")
        self.inside("deltac", "unload", "--destroy")
        self.inside(*re.search(r"ExecStart=(.*)", unit)[1].split())
        self.assert_toy_loaded()
        self.assertIn("[vdso]", self.loaded().values())


class Hook(DebianTest):
    def test_sidecars_match_the_stripped_files(self):
        self.install(self.toy(), "toy")
        run("dpkg-deb", "--extract", deb(self.toy(), "toy-dbgsym"), WORK / "debug")
        self.assert_toy_sidecars(WORK / "debug")
        sums = self.path("/var/lib/dpkg/info/toy.md5sums").read_text()
        self.assertIn(self.sidecar(PROGRAM).name, sums)

    def test_another_folder_gives_the_same_bytes(self):
        self.assertEqual(deb(self.toy(), "toy").read_bytes(),
                         deb(self.toy("some/where/else"), "toy").read_bytes())

    def test_two_packages_carry_one_binary(self):
        self.install(self.toy(), "toy", "twin")
        twin = "/usr/lib/twin/libtoy.so"
        self.assertEqual(self.keys([twin]), self.keys([LIBRARY]))
        self.assertTrue(self.path(self.sidecar(twin, "twin")).exists())
        ours = self.keys(TOY_FILES)
        self.inside("dpkg", "--remove", "toy")
        self.assertEqual(self.keys_in_kernel() & ours, self.keys([twin]))

    def test_debhelper_options(self):
        tree = WORK / "options"
        run("cp", "-a", self.toy() / "toy", tree)
        (tree / "debian/toy/usr/lib/toy/cut").write_bytes((tree / "program").read_bytes()[:200])
        for options, status, counts in (
                ((), 0, [3, 1]), (("-ptwin",), 0, [0, 1]), (("-Ntwin",), 0, [3, 0]),
                (("-Xlibtoy", "-Xprogram"), 0, [1, 0]), (("--no-act",), 0, [0, 0]),
                (("--", "--strict"), 25, [3, 0]), (("-Xcut", "--", "--strict"), 0, [3, 1])):
            with self.subTest(" ".join(options)):
                folders = [tree / f"debian/{name}/usr/lib/deltac" for name in ("toy", "twin")]
                run("rm", "-rf", *folders)
                self.inside("dh_deltac", *options, cwd=tree, status=status)
                self.assertEqual([len(list(each.glob("*/*"))) for each in folders], counts)


class Trigger(DebianTest):
    def test_rules_come_and_go_with_the_package(self):
        before = self.keys_in_kernel()
        self.assertIn("triggers for deltac", self.install(self.toy(), "toy"))
        self.assert_toy_loaded()
        self.assertEqual(self.keys_in_kernel(), before | self.keys(TOY_FILES))
        self.inside("dpkg", "--remove", "toy")
        self.assertEqual(self.keys_in_kernel(), before)

    def test_running_program_keeps_its_rules_through_an_upgrade(self):
        self.install(self.toy(), "toy")
        running, idle = self.keys([PROGRAM]), self.keys([DEBUG_FRAME])
        with subprocess.Popen(["chroot", self.root, PROGRAM], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as program:
            self.assertEqual(program.stdout.readline(), b"0\n")
            self.install(self.toy("upgrade", RELEASE="2"), "toy")
            self.assertNotEqual(self.keys([PROGRAM]), running)
            self.assert_toy_loaded()
            self.assertEqual(self.keys_in_kernel() & (running | idle), running)
        self.inside(RESCAN, "--strict")
        self.assertFalse(self.keys_in_kernel() & running)

    def test_configuration_sets_the_maps(self):
        self.configure("LAYOUT=otel-2026\nPIN_DIR='/sys/fs/bpf/my pins/a'\n"
                       "LOAD_OPTIONS='--mode 640 --max-files 8'\n")
        self.install(self.toy(), "toy")
        self.layout, self.pin_dir = "otel-2026", self.path("/sys/fs/bpf/my pins/a")
        self.inside("deltac", "validate", *map(self.sidecar, TOY_FILES), "--layout", self.layout,
                    "--pin-dir", "/sys/fs/bpf/my pins/a")
        self.assertEqual((self.pin_dir / "deltac_files").stat().st_mode & 0o777, 0o640)

    def test_configuration_that_was_written_for_otel_pins(self):
        self.inside("deltac", "load", "--layout", "otel-2024", "/usr/bin/true")
        self.inside("deltac", "unload", "--destroy")
        self.configure("LOAD_OPTIONS='--max-files 8 --mode 640'")
        self.assertRegex(self.inside(RESCAN, "--strict"),
                         r"\Adeltac: the otel-2024 pins are not kept up to date: .*\n\Z")
        self.assertEqual(self.pins().keys(), self.loaded().keys())
        self.assertRegex(self.inside("deltac", "list"), r"deltac_tables +\d+ +16384")
        self.assertEqual((self.pin_dir / "deltac_files").stat().st_mode & 0o777, 0o640)
        self.assertEqual(self.loaded("--layout", "otel-2024").keys(), self.keys(["/usr/bin/true"]))

    def test_servers_come_from_the_configuration_alone(self):
        self.configure("LOAD_OPTIONS=/usr/bin/false")
        self.assertEqual(self.inside(RESCAN, "--strict", DELTAC_URLS="file:///run/gone"), "")
        self.configure("LOAD_OPTIONS=/usr/bin/true DELTAC_URLS=file:///run/gone")
        self.assertRegex(self.inside(RESCAN, "--strict"), r"\Adeltac: file:///run/gone: .*\n\Z")

        settings = ["DELTAC_URLS=file:///run/blobs", "DELTAC_TIMEOUT=1", "CURL_CA_BUNDLE=/run/ca"]
        self.configure("\n".join(settings))
        self.path("/usr/bin/deltac").write_text("#!/bin/sh\nenv\n")
        for script in (RESCAN, "/usr/libexec/deltac/watch"):
            self.assertLessEqual(set(settings), set(self.inside(script).splitlines()), script)

    def test_failure_to_load_fails_no_installation(self):
        for text in ("LAYOUT=nonesuch", "if then (", "RESCAN=perhaps",
                     "LAYOUT=otel-2024 LOAD_OPTIONS='--max-pages 1'"):
            with self.subTest(text):
                self.configure(text)
                self.assertIn("may be out of date", self.install(self.toy(), "toy"))
                self.inside(RESCAN)
                self.inside(RESCAN, "--strict", status=1)

    def test_rescan_can_be_turned_off(self):
        self.configure("RESCAN=never")
        self.install(self.toy(), "toy")
        self.assertFalse(self.keys_in_kernel() & self.keys(TOY_FILES))

    def test_bare_chroot_gets_no_mount(self):
        self.toy()
        for mount in ("/sys/fs/bpf", "/proc"):
            with self.subTest(f"without {mount}"):
                run("umount", self.path(mount))
                self.assertIn("no bpffs is mounted", self.install(self.toy(), "toy"))
                self.assertFalse(self.path("/sys/fs/bpf").is_mount())

    def in_new_pids(self, *command):
        """Run a command in the scratch root, under a first process that stays outside it."""
        return self.inside(*command, wrapper=(
            *NEW_PIDS, "sh", "-ec", 'mount --bind /proc "$0"; "$@"; exit', self.path("/proc")))

    def test_pins_of_the_host_are_left_alone(self):
        """The scratch root's pins stand for the host's, and hold a file that is out of sight."""
        self.inside("cp", "/usr/bin/true", "/run/unseen")
        self.inside("deltac", "load", "/run/unseen")
        self.inside("rm", "/run/unseen", "/var/cache/deltac/paths")
        before, install = self.keys_in_kernel(), ("dpkg", "--install", deb(self.toy(), "toy"))
        with self.subTest("chroot"):
            self.assertIn("chroot shares the host's bpffs", self.in_new_pids(*install))
            self.assertEqual(self.keys_in_kernel(), before)
        with self.subTest("container"):
            self.assertIn("this is a container", self.inside(*NEW_PIDS, *install))
            self.assertEqual(self.keys_in_kernel(), before)
        with self.subTest("RESCAN=always"):
            self.configure("RESCAN=always")
            self.in_new_pids(*install)
            self.assert_toy_loaded()
            self.assertNotIn("/run/unseen", self.loaded().values())
