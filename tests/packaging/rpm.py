"""deltac's RPM packages, brp-deltac with its macros, and the file triggers."""
# Needs: debugedit elfutils rpm systemd-dev

from harness.packaging import (JOBS, TOY_FILES, WORK, ScratchRootTest, copy_toy, once,
                               release_tree, run, version)

REPRODUCIBLY = {"clamp_mtime_to_source_date_epoch": 1, "use_source_date_epoch_as_buildtime": 1,
                "_buildhost": "host"}
EMPTY_SPEC = """\
Name: empty
Version: 1
Release: 1
Summary: No programs
License: MIT
%{?deltac_enable}
%description
%install
install -D -m 644 /dev/null %{buildroot}/usr/share/empty
%files -f deltac.files
/usr/share/empty
"""


def rpmbuild(top, **macros):
    # RPM's database knows nothing of what dpkg installed.
    return ("rpmbuild", "--nodeps",
            *(f"--define={name} {value}" for name, value in {"_topdir": top, **macros}.items()))


@once
def own_packages():
    tree = release_tree(WORK / "own")
    archive = f"{tree}.tar.gz"
    run("tar", "-czf", archive, "-C", tree.parent, tree.name)
    run(*rpmbuild(tree.parent, optflags="-O0", _smp_build_ncpus=JOBS), "--without=check", "-tb",
        archive)
    return tree.parent


def rpm(folder, name):
    path, = folder.glob(f"RPMS/*/{name}-[0-9]*.rpm")
    return path


class Rpm(ScratchRootTest):
    def setUp(self):
        super().setUp()
        self.install(own_packages(), "deltac", "deltac-rpm-macros")

    def rpm(self, *args):
        output = self.inside("rpm", "--dbpath=/run/rpmdb", "--nodeps", *args)
        self.assertNotIn("scriptlet failed", output)
        return output

    def install(self, folder, *names):
        return self.rpm("--install", *(rpm(folder, name) for name in names))

    def toy(self, name="first"):
        """The folder of the toy's packages. Each name is built once."""
        folder = WORK / name
        if not folder.exists():
            run("tar", "-cf", "toy-1.tar", "toy-1", cwd=copy_toy(folder / "toy-1").parent)
            self.inside(*rpmbuild(folder, **REPRODUCIBLY), f"--define=_sourcedir {folder}",
                        "-bb", folder / "toy-1/spec", SOURCE_DATE_EPOCH="1000000000")
        return folder

    def test_installed_command_works(self):
        self.assertIn(f"deltac-{version()}-", rpm(own_packages(), "deltac").name)
        self.assert_builds_python()
        self.assertIn("[vdso]", self.loaded().values())

    def test_sidecars_match_the_stripped_files(self):
        self.install(self.toy(), "toy")
        debug = WORK / "debug"
        self.rpm("--install", "--badreloc", f"--relocate=/={debug}",
                 rpm(self.toy(), "toy-debuginfo"))
        self.assert_toy_sidecars(debug)

    def test_another_folder_gives_the_same_bytes(self):
        self.assertEqual(rpm(self.toy(), "toy").read_bytes(),
                         rpm(self.toy("other"), "toy").read_bytes())

    def test_rules_come_and_go_with_the_package(self):
        before = self.keys_in_kernel()
        self.install(self.toy(), "toy")
        self.assert_toy_loaded()
        self.assertEqual(self.keys_in_kernel(), before | self.keys(TOY_FILES))
        self.rpm("--erase", "toy")
        self.assertEqual(self.keys_in_kernel(), before)

    def test_failure_to_load_fails_no_transaction(self):
        self.path("/etc/deltac.conf").write_text("LAYOUT=nonesuch")
        self.assertIn("may be out of date", self.install(self.toy(), "toy"))
        self.rpm("--erase", "toy", "deltac", "deltac-rpm-macros")
        self.assertFalse(self.path("/usr/bin/deltac").exists())

    def test_package_without_programs(self):
        (WORK / "empty.spec").write_text(EMPTY_SPEC)
        self.inside(*rpmbuild(WORK / "empty"), "-bb", WORK / "empty.spec")
        self.assertEqual(run("rpm", "-qlp", rpm(WORK / "empty", "empty")), "/usr/share/empty\n")
