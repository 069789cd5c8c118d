"""Rules and names come only from the bytes that ran, wherever the file is by then."""
# Needs: gdb patchelf

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from harness.command import DELTAC
from harness.loaded import LoaderTest
from harness.names import NamesTest
from harness.programs import FLAGS, MAIN, SOURCES, ProfileTest, named
from harness.recipes import addresses, make
from harness.targets import StackTest, await_cpu_time, functions, wait_until
from harness.watching import WatchTest
from witness.file_id import file_id

NO_ID = "-Wl,--build-id=none"


def app(name, flags="", then=":"):
    """Those with names of one length and no build ID have one file ID."""
    return make(f"gcc {FLAGS} -DNAME={name} -DBYTES={200 + 16 * ord(name[0])} {flags} "
                f"{SOURCES}/one_function.c; {then}; head -c 4096 /dev/zero >>a.out")


class Profile(ProfileTest):
    def install(self, elf, name="app"):
        (self.dir / name).parent.mkdir(exist_ok=True)
        return Path(shutil.copy(elf, self.dir / name))

    def overwrite_between_runs(self, old, new):
        """The profiler reads the first program while that is running."""
        path = self.install(old)
        shell = self.start("sh", "-c", f"echo ready; read _; {path} 100000 & echo $!; wait; "
                                       f"cp -p {new} {path}; {path} 100")
        profiler = self.attach(shell)
        self.end_once_read(shell, profiler, path)
        return self.finish(profiler)[1]

    def end_once_read(self, shell, profiler, path):
        shell.stdin.write(b"\n")
        pid = shell.stdout.readline().decode().strip()
        wait_until(lambda: int(Path(f"/proc/{pid}/stat").read_text().split()[13]) >= 10)
        wait_until(lambda: f"{path}\n" in subprocess.run(
            ["ls", "-l", f"/proc/{profiler.pid}/fd"], capture_output=True, text=True).stdout)
        self.await_sleep(profiler)
        os.kill(int(pid), 9)

    def test_both_programs_keep_their_names(self):
        for flags in "", NO_ID:
            with self.subTest(flags):
                old, new = app("old", flags), app("new", flags)
                os.utime(new, ns=(0, old.stat().st_mtime_ns))
                stacks = self.overwrite_between_runs(old, new)
                for name in "old", "new":
                    self.assert_stacks(stacks, f";{name}", f"app;{MAIN};{name}(;.*)?")

    def test_program_that_was_copied_into_usr_keeps_its_names(self):
        shell = self.start("unshare", "-m", "sh", "-ec", f"""
            mount -t tmpfs tmpfs /usr/share; cp {app("old")} /usr/share/app; echo ready; read _
            /usr/share/app 100000 & echo $!; wait; cp {app("new")} /usr/share/app""")
        profiler = self.attach(shell)
        self.end_once_read(shell, profiler, "/usr/share/app")
        self.assert_stacks(self.finish(profiler)[1], ";old", f"app;{MAIN};old(;.*)?")

    def test_file_too_large_to_back_up_lends_no_names(self):
        stacks = self.overwrite_between_runs(app("old", then="truncate -s 129M a.out"), app("new"))
        self.assert_stacks(stacks, r"\[app\]", r"app;\[app\];(?!.*;(old|new|main)\b).*")
        self.assert_stacks(stacks, ";new", f"app;{MAIN};new(;.*)?")

    def test_chmod_costs_no_names(self):
        path = self.install(app("old", then="truncate -s 129M a.out"))
        _, stacks = self.profile("--", "sh", "-c", f"{path} 200; chmod 700 {path}")
        self.assert_stacks(stacks, ";old", f"app;{MAIN};old(;.*)?")

    def test_more_programs_than_descriptors(self):
        for number in range(100):
            self.write(f"bin/{number}", app("old").read_bytes() + bytes([number])).chmod(0o755)
        limit = 64 + 2 * os.cpu_count()
        summary, stacks = self.profile("--", "sh", "-c", "for p in bin/*; do $p 8; done",
                                       wrapper=("prlimit", f"--nofile={limit}"))
        self.assertGreater(self.assert_stacks(stacks, ";old", rf"\d+;{MAIN};old(;.*)?"),
                           summary["samples"] / 2)
        self.assertNotRegex("".join(stacks), r"\[\d+\]")

    def test_debug_file_that_is_overwritten_is_not_called_missing(self):
        split = ("objcopy --only-keep-debug a.out app.debug; "
                 "objcopy --strip-all --add-gnu-debuglink=app.debug a.out")
        old, new = app("old", "-g", split), app("new", "-g", split)
        self.install(old.with_name("app.debug"), "app.debug")
        done = self.deltac("profile", "--", "sh", "-c",
                           f"{self.install(old)} 200; cp {new.parent}/app.debug .")
        self.assertRegex(done.stderr, f"debug file was refused.*\n.*{self.dir}/app\n")
        self.assertNotIn("install debug", done.stderr)

    def test_debug_file_of_a_container_that_has_ended(self):
        elf = app("old", "-g", "objcopy --only-keep-debug a.out app.debug; "
                               "objcopy --strip-all --add-gnu-debuglink=app.debug a.out")
        (opt := self.dir / "opt").mkdir()
        child = self.start("unshare", "-m", "sh", "-ec",
                           f"mount -t tmpfs tmpfs {opt}; cp {elf} {elf.parent}/app.debug {opt}; "
                           f"echo ready; read _; exec {opt}/a.out 500")
        profiler = self.attach(child)
        child.stdin.write(b"\n")
        self.assert_stacks(self.finish(profiler)[1], ";old", f"a.out;{MAIN};old(;.*)?")


class WrittenInPlace(ProfileTest, StackTest):
    """A library calls back into its program, which prints a line and then spins or waits."""

    def library(self, name, extra="", flags=""):
        return make(f"echo '{extra} int {name}(int (*f)(void)) {{ return f() + 1; }} "
                    f"int entry(int (*f)(void)) {{ return {name}(f) + 1; }}' | "
                    f"gcc -O1 -fno-inline -shared -fPIC {flags} -xc -").read_bytes()

    def setUp(self):
        super().setUp()
        self.old, self.twin = self.library("old"), self.library("new")
        self.longer = self.library("new", "void never_ran(void) { for (volatile int i = 0; "
                                          "i < 9; i++); }")
        self.path = self.write("libapp.so", self.old)
        self.host = named("host", """echo '#include <dlfcn.h>
            #include <stdio.h>
            #include <unistd.h>
            int spin(void) { puts("ready"); fflush(0); for (;;); }
            int main(int c, char **v) {
                if (c > 2) { puts("ready"); fflush(0); getchar(); }
                return ((int (*)(void *))dlsym(dlopen(v[1], RTLD_NOW), "entry"))(spin); }' |
            gcc -O1 -xc -""")

    def run_host(self):
        self.path.write_bytes(self.old)
        child = self.start(self.host, self.path)
        # A write in the tick of the mapping could have its time.
        wait_until(lambda: time.time() > self.path.stat().st_atime + .02)
        return child

    def write_over(self, data, mode):
        with open(self.path, mode) as file:
            file.write(data)

    def sample(self, child):
        """Warnings and stacks. A busy machine may give the child no time in so short a profile."""
        while child.poll() is None:
            done = self.deltac("profile", "--json", "-o", "out.folded", "-d.1",
                               f"--pid={child.pid}")
            if ";spin" in "".join(stacks := self.results(done.stdout)[1]):
                return done.stderr, stacks
        self.fail("it has ended")

    def assert_no_names(self, child):
        done = self.assert_refused(["stack", str(child.pid)], self.path, "written over")
        self.assertNotRegex(done.stdout, r" (new|never_ran|main)\+")
        warnings, stacks = self.sample(child)
        self.assertIn("written over", warnings)
        self.assert_stacks(stacks, ";spin", r"(?!.*(new|never_ran)).*;\[libapp.so\];spin(;.*)?")
        child.kill()

    def assert_names(self, child, name):
        self.assertIn(name, functions(self.whole_stacks(str(child.pid))[0]))
        self.assert_stacks(self.sample(child)[1], ";spin", f"host;{MAIN};entry;{name};spin(;.*)?")

    def test_memory_shows_it_though_the_file_has_been_read_since(self):
        for data, mode in (self.twin, "wb"), (self.longer, "wb"), (self.longer, "r+b"):
            with self.subTest(mode=mode, is_twin=data is self.twin):
                child = self.run_host()
                self.write_over(data, mode)
                self.path.read_bytes()
                self.assert_no_names(child)

    def test_access_time_shows_it_though_only_names_differ(self):
        if os.statvfs(self.dir).f_flag & os.ST_NOATIME:
            self.skipTest("no access times")
        child = self.run_host()
        self.write_over(self.twin, "r+b")
        self.assert_no_names(child)

    def test_touch_chmod_and_rename_cost_no_names(self):
        child = self.run_host()
        for change in (self.path.touch, lambda: self.path.chmod(0o700),
                       lambda: self.write("next", self.longer).rename(self.path)):
            change()
            self.assert_names(child, "old")

    def test_library_that_is_loaded_after_the_write(self):
        child = self.start(self.host, self.path, "later")
        self.write_over(self.longer, "wb")
        child.stdin.write(b"\n")
        child.stdout.readline()
        self.assert_names(child, "new")

    def profile_across(self, change):
        """A second process loads the library after the change, so the kernel has its rules."""
        first, second = self.run_host(), self.start(self.host, self.path, "later")
        profiler = self.attach(first, f"--pid={second.pid}")
        await_cpu_time(first)
        change()
        second.stdin.write(b"\n")
        await_cpu_time(second)
        await_cpu_time(first)
        first.kill()
        second.kill()
        return "\n".join(self.finish(profiler)[1])

    def test_write_during_a_profile(self):
        for data, mode in (self.longer, "wb"), (self.twin, "r+b"):
            with self.subTest(mode):
                stacks = self.profile_across(lambda: self.write_over(data, mode))
                for frames in "main;entry;old;spin", "main;entry;new;spin", "[libapp.so];spin":
                    self.assertIn(frames, stacks)
                self.assertNotIn("never_ran", stacks)

    def test_touch_during_a_profile(self):
        stacks = self.profile_across(self.path.touch)
        self.assertIn("main;entry;old;spin", stacks)
        self.assertNotIn("[libapp.so]", stacks)

    def test_program_that_is_replaced_before_it_is_read(self):
        path = shutil.copy(app("old"), self.dir / "app")
        done = self.deltac("profile", "-o", "out.folded", "--", "sh", "-c",
                           f"kill -STOP $PPID; for i in 1 2; do {path} 30; cp {app('new')} {path}; "
                           "done; kill -CONT $PPID")
        self.assertEqual(done.stderr.count("written over"), 1)
        self.assertRegex(folded := (self.dir / "out.folded").read_text(), r"not-loaded\];\[app\]")
        self.assertNotRegex(folded, ";(old|new)")


class Audit(StackTest):
    def test_program_that_is_overwritten_keeps_its_names(self):
        path = Path(shutil.copy(app("old", "-static"), self.dir / "app"))
        driver = named("driver", """echo '#include <fcntl.h>
            #include <sys/sendfile.h>
            #include <sys/wait.h>
            #include <unistd.h>
            int main(int c, char **v) { if (!fork()) execl(v[1], v[1], "0", NULL); wait(0);
                return sendfile(creat(v[1], 0), open(v[2], 0), 0, 1 << 30) < 0; }' |
            gcc -static -xc -""")
        done = self.deltac("audit", "--run", "--long", "--", driver, path, app("new", "-static"))
        self.assertIn(f" old ({path})", done.stdout)
        self.assertNotIn(" new (", done.stdout)

    def test_new_library_that_is_not_relocated_yet(self):
        host = named("opener", """echo '#include <dlfcn.h>
            #include <sys/stat.h>
            int main(int c, char **v) { return chmod(v[1], 0700) || !dlopen(v[1], RTLD_NOW); }' |
            gcc -xc -""")
        for relro in "relro", "norelro":
            with self.subTest(relro):
                library = self.write(relro, app("old", f"-shared -fPIC -z {relro}").read_bytes())
                self.assertEqual(self.deltac("audit", "--run", "--", host, library).stderr, "")


class Core(StackTest):
    def dump(self, elf):
        self.app = Path(shutil.copy(elf, self.dir / "app"))
        child = self.start(self.app)
        subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                       env={"PATH": "/usr/bin:/bin"}, capture_output=True)
        child.communicate()
        self.core = self.dir / f"core.{child.pid}"

    def assert_named(self, *options):
        self.assertIn("old", functions(self.whole_stacks("--core", self.core, *options)[0]))

    def assert_not_taken(self, elf, cause):
        shutil.copy(elf, self.app)
        os.utime(self.app, (time.time() + 1,) * 2)
        done = self.assert_refused(["stack", "--core", self.core], self.app, cause)
        self.assertNotRegex(done.stdout, r" (old|new|main)\+")

    def test_build_id_that_patchelf_has_moved(self):
        patch = "patchelf --set-rpath /opt/vendor/product/lib a.out"
        self.dump(app("old", then=patch))
        self.assert_named()
        notes = subprocess.check_output(["readelf", "-n", self.app], text=True)
        self.assert_not_taken(app("new", then=patch),
                              f"build ID was {notes.split('Build ID: ')[1].split()[0]}")

    def test_no_build_id(self):
        self.dump(app("old", NO_ID))
        self.assert_named()
        self.assert_not_taken(app("new", NO_ID), "not the file")
        self.assert_not_taken(app("old", NO_ID), "no build ID.*--root /")
        self.assert_named("--root", "/")

    def test_stripped_program_is_named_by_its_original(self):
        self.dump(app("old", then="strip a.out"))
        shutil.copy(app("old"), self.app)
        self.assert_named()

    def test_library_that_was_written_over_while_it_was_mapped(self):
        library = self.write("libapp.so", app("old", "-shared -fPIC").read_bytes())
        pid = str(self.start(make(f"gcc {library}")).pid)
        self.assertIn("old", functions(self.whole_stacks(pid)[0]))
        library.write_bytes(app("new", "-shared -fPIC").read_bytes())
        subprocess.run(["gcore", "-o", self.dir / "core", pid], check=True,
                       env={"PATH": "/usr/bin:/bin"}, capture_output=True)
        for args in [pid], ["--core", f"core.{pid}"]:
            with self.subTest(args[0]):
                done = self.assert_refused(["stack", *args], library, "written over")
                self.assertNotRegex(done.stdout, r" (new|main)\+")


class Overlay(LoaderTest, StackTest):
    def test_library_that_is_copied_up_while_it_is_mapped(self):
        lower, upper = self.mount_new("tmpfs", "lower"), self.mount_new("tmpfs", "upper")
        for folder in upper / "files", upper / "work", self.dir / "merged":
            folder.mkdir()
        shutil.copy(app("old", "-shared -fPIC"), lower / "libapp.so")
        self.mount("overlay", self.dir / "merged",
                   f"lowerdir={lower},upperdir={upper}/files,workdir={upper}/work")
        library = self.dir / "merged/libapp.so"
        pid = str(self.start(make(f"gcc {library}")).pid)
        self.assertIn("old", functions(self.whole_stacks(pid)[0]))
        library.write_bytes(app("new", "-shared -fPIC").read_bytes())
        done = self.assert_refused(["stack", pid], library, "written over")
        self.assertNotRegex(done.stdout, r" (new|main)\+")
        self.assertIn("written over", self.load("--pid", pid, status=1).stderr)


class ById(LoaderTest, NamesTest):
    layout = "native"

    def setUp(self):
        super().setUp()
        self.old, self.new = (self.write(name, app(name, NO_ID).read_bytes())
                              for name in ("old", "new"))
        self.key, self.address = file_id(self.old)[:16], addresses(self.old)["old"]
        self.assertEqual(file_id(self.new)[:16], self.key)

    def name(self):
        return self.functions(self.key, [self.address], f"--pin-dir={self.pin_dir}")[0]

    def co_process(self, *args):
        child = self.enterContext(subprocess.Popen(
            [DELTAC, "symbolize", *args, "-"], env=self.env, text=True, bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))

        def ask():
            print(hex(self.address), file=child.stdin)
            return child.stdout.readline().split()[1]
        return ask

    def test_the_pins_decide_between_twins(self):
        self.deltac("build", self.old)
        self.assertEqual(self.name(), "old")
        ask = self.co_process(f"--pin-dir={self.pin_dir}", self.key)
        self.assertEqual(ask(), "old")
        self.load(self.new)
        self.assertEqual(self.name(), "new")
        wait_until(lambda: ask() == "new")
        self.assert_refused(["symbolize", self.key, "0"], self.key, "two different files")

    def test_twin_that_is_written_over_an_open_file_with_its_times(self):
        ask, before = self.co_process(self.old), self.old.stat()
        self.assertEqual(ask(), "old")
        self.old.chmod(0o600)
        self.assertEqual(ask(), "old")
        self.old.write_bytes(self.new.read_bytes())
        os.utime(self.old, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertEqual(ask(), "[unknown]")

    def test_error_names_the_file_that_was_given(self):
        child = self.enterContext(subprocess.Popen(
            [DELTAC, "symbolize", "old", "-"], env=self.env, cwd=self.dir, text=True, bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        print(hex(self.address), file=child.stdin)
        self.assertIn(" old", child.stdout.readline())
        self.old.write_bytes(app("other").read_bytes())
        self.assertRegex(child.communicate(hex(self.address))[1], r"\Adeltac: old: ")

    def test_path_longer_than_the_pins_hold(self):
        folder = Path(*["x" * 200] * 10)
        self.write(folder / "new", self.new.read_bytes())
        self.load(self.write(folder / "old", self.old.read_bytes()))
        shutil.rmtree(self.store)
        self.assertEqual(self.report("gc")["stale_inodes"], 0)
        self.assertEqual(self.name(), "old")
        (self.dir / folder / "old").unlink()
        self.assertEqual(self.report("gc")["unloaded"], 1)

    def test_program_of_a_container_that_has_ended(self):
        image = self.dir / "an image"
        self.write("an image/bin/app", self.old.read_bytes()).chmod(0o755)
        for name in "inside", "layer", "upper", "work":
            (self.dir / name).mkdir()
        overlay = "mount -t overlay overlay inside -o"
        for mount in ["mount --bind 'an image' inside",
                      f"{overlay} 'lowerdir={self.dir}/layer:{image}'",
                      f"{overlay} 'lowerdir=layer:an image,upperdir=upper,workdir=work'"]:
            with self.subTest(mount), subprocess.Popen(
                    ["unshare", "-m", "sh", "-ec", f"{mount}; exec inside/bin/app"], cwd=self.dir,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                child.stdout.readline()
                self.load("--pid", str(child.pid))
                child.communicate()
                shutil.rmtree(self.store, ignore_errors=True)
                [item] = json.loads(self.symbolize(self.key, [self.address],
                                                   f"--pin-dir={self.pin_dir}").stdout)["addresses"]
                self.assertEqual((item["path"], item["frames"][0]["function"]),
                                 (f"{image}/bin/app", "old"))
                self.on_pins("unload", "--all")


class Watched(WatchTest, NamesTest):
    def test_program_of_a_container_is_named_after_it_and_the_pins_have_gone(self):
        path = self.write("image/libapp.so", app("old", "-shared -fPIC").read_bytes())
        (self.dir / "inside").mkdir()
        watcher = self.watch()
        mapper = self.map_files("inside/libapp.so", wrapper=(
            "unshare", "-m", "sh", "-ec", 'mount --bind image inside; exec "$@"', "sh"))
        watcher.settle()
        mapper.communicate()
        watcher.stop()
        for pins in self.pin_dir, self.dir / "absent":
            with self.subTest(pins.name):
                self.assertEqual(self.functions(file_id(path)[:16], [addresses(path)["old"]],
                                                f"--pin-dir={pins}"), ["old"])


class ManyFiles(NamesTest):
    def test_few_descriptors_and_no_growth(self):
        files = [self.write(f"bin/{number}", app("old").read_bytes() + bytes([number]))
                 for number in range(150)]
        self.deltac("build", "bin")
        lines = [f"{file_id(file)[:16]} {addresses(app('old'))['old']:x}" for file in files]
        child = self.enterContext(subprocess.Popen(
            ["prlimit", "--nofile=64", DELTAC, "symbolize", "-"], text=True, bufsize=1,
            env={**self.env, "ASAN_OPTIONS": "quarantine_size_mb=0"}, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))

        def pages_after(rounds):
            for _ in range(rounds):
                print(*lines, sep="\n", file=child.stdin)
                self.assertEqual({child.stdout.readline().split()[1] for _ in lines}, {"old"})
            return int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
        before = pages_after(5)
        self.assertLess(pages_after(40) - before, 500)
