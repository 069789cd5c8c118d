"""deltac profile --probe on an IFUNC counts calls of the implementation, not of the resolver."""

import os

from harness.inputs import LIBC
from harness.programs import FLAGS, MAIN, SOURCES, ProfileTest, named, warnings_in
from harness.recipes import addresses, make

SOURCE = f"{SOURCES}/indirect.c"


def indirect(flags=""):
    return named("indirect", f"gcc {FLAGS} -fno-builtin {flags} {SOURCE}")


def library_and_program(flags=""):
    library = named("indirect.so", f"gcc {FLAGS} -shared -fPIC -DLIBRARY {flags} {SOURCE}")
    return library, named("indirect", f"gcc {FLAGS} -DPROGRAM -Wl,-z,lazy {SOURCE} {library}")


class IfuncTest(ProfileTest):
    def assert_calls(self, stacks, count, leaf="[^;]+"):
        self.assertEqual(self.assert_stacks(stacks, ";call;[^;]+$", f"indirect;{MAIN};call;{leaf}"),
                         count)


class Commands(IfuncTest):
    def run_probe(self, file, name, count, *command):
        done = self.deltac("profile", "--json", "-o", "out.folded", "--probe", f"{file}:{name}",
                           "--", *command, name, str(count))
        return *self.results(done.stdout), warnings_in(done.stderr)

    def test_only_the_chosen_implementation(self):
        for flags in "", "-O0", "-no-pie -fno-pie", "-static", "-Wl,-z,pack-relative-relocs":
            for name in "plain", "tabled":
                with self.subTest(f"{name} {flags}"):
                    program = indirect(flags)
                    summary, stacks, said = self.run_probe(program, name, 50, program)
                    self.assert_calls(stacks, 50, "fast")
                    self.assertEqual((summary["samples"], said), (50, ""))
                    self.assertEqual(sum(summary["kernel_ends"].values()), 50)
                    self.assertEqual(summary["ifunc"], {
                        "implementations": [hex(addresses(program)["fast"])],
                        "unconfirmed": 0, "unprobed": False})

    def test_stripped_library_that_is_bound_lazily(self):
        library, program = library_and_program("-s")
        summary, stacks, _ = self.run_probe(library, "tabled", 50, program)
        self.assert_calls(stacks, 50)
        self.assertEqual(summary["samples"], 50)

    def test_c_library(self):
        """memset may begin with an AVX instruction, and the program checks its results."""
        for name in "strlen", "memset":
            with self.subTest(name):
                _, stacks, said = self.run_probe(LIBC, name, 1000, indirect())
                self.assert_calls(stacks, 1000)
                self.assertEqual(said, "")

    def test_children_that_choose_differently(self):
        older = "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX2"
        summary, stacks, _ = self.run_probe(LIBC, "strlen", 100, "sh", "-c",
                                            f'"$@"; {older} "$@"', "sh", indirect())
        self.assert_calls(stacks, 200)
        with open("/proc/cpuinfo") as features:
            self.assertEqual(len(summary["ifunc"]["implementations"]),
                             1 + (" avx2" in features.read()))

    def test_choice_in_another_file_is_named(self):
        library, program = library_and_program()
        for file, name, place in (library, "foreign", r"libc\.so\.6"), (LIBC, "time", r"\[vdso\]"):
            with self.subTest(name):
                summary, _, said = self.run_probe(file, name, 5, program)
                self.assertRegex(said, rf"{name} is an IFUNC .* chose .*{place}:0x.*not counted")
                self.assertEqual((summary["samples"], summary["ifunc"]["unprobed"]), (0, True))

    def test_resolver_that_names_no_function(self):
        library = make("""echo 'void *hook; static void *pick(void) { return hook; }
            void f(void) __attribute__((ifunc("pick")));' | gcc -O2 -shared -fPIC -xc -""")
        self.assert_refused(["profile", "--probe", f"{library}:f", "--", "touch", "ran"], library,
                            "f is an IFUNC .*name its implementation")
        self.assertFalse((self.dir / "ran").exists())

    def test_address_names_the_resolver_itself(self):
        resolver = addresses(indirect())["pick_plain"]
        _, stacks = self.profile("--probe", f"{indirect()}:{resolver:#x}", "--",
                                 indirect(), "plain", "50")
        self.assertEqual(self.assert_stacks(stacks, "", ".*;(pick_)?plain"), 1)


class Running(IfuncTest):
    def test_choice_that_was_made_before(self):
        library, program = library_and_program()
        for case, file, name, command in [
                ("C library", LIBC, "strlen", indirect()),
                ("own slot", indirect(), "tabled", indirect()),
                ("static", indirect("-static"), "plain", indirect("-static")),
                ("another file's slot", library, "plain", program)]:
            with self.subTest(case):
                child = self.start(command, name, "50", "late")
                profiler = self.attach(child, "--probe", f"{file}:{name}")
                os.write(child.stdin.fileno(), b"!")
                summary, stacks = self.finish(profiler)
                self.assert_calls(stacks, 50)
                self.assertEqual((summary["samples"], summary["ifunc"]["unconfirmed"]), (50, 0))
