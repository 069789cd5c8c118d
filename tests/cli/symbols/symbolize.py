"""deltac symbolize finds the functions and lines that each toolchain has recorded."""
# Needs: binutils-aarch64-linux-gnu binutils-gold dwz gcc-aarch64-linux-gnu golang-go
# Needs: libc6-dev-arm64-cross lld llvm mold patchelf rustc

import os
import random
import re
import struct
from collections import Counter

from harness.inputs import LIBC, assemble, patched, section_bounds
from harness.names import (CXX, CXX_CHAIN, GO_CHAIN, RUST_CHAIN, STRIP, NamesTest, cxx, go,
                           in_handle, rust, with_go_records_changed)
from harness.programs import SOURCES
from harness.recipes import addresses, make
from witness import llvm_symbolizer as llvm

ARM = "clang++ --target=aarch64-linux-gnu -nostdinc++ -nostdlib++ -fuse-ld=lld"
SPLIT = f"g++ -O2 -gdwarf-4 -gsplit-dwarf -c {CXX}; g++ orders.o"


class Dwarf(NamesTest):
    def assert_as_llvm(self, elf, twin=None, count=3000):
        """`twin` has the same code, and DWARF in a form that LLVM reads."""
        twin = twin or elf
        places = llvm.code_addresses(twin, count)
        done = self.symbolize(elf, places)
        found = llvm.differences(places, llvm.deltac_frames(done.stdout),
                                 llvm.llvm_frames(twin, places), llvm.symbol_ranges(twin))
        self.assertEqual((done.stderr, found[llvm.FUNCTIONS][:3], found[llvm.LINES][:3]),
                         ("", [], []))

    def test_compilers(self):
        for compiler, flags in [("g++", "-gdwarf-4"), ("g++", "-g"), ("g++", "-g -gdwarf64"),
                                ("clang++", "-gdwarf-4"), ("clang++", "-gdwarf-5"), (ARM, "-g"),
                                ("g++", "-g -flto"), ("clang++", "-g -flto=thin -fuse-ld=lld"),
                                ("g++", "-gdwarf-4 -gsplit-dwarf"), ("g++", "-g -gsplit-dwarf"),
                                ("clang++", "-g -gsplit-dwarf -c -o orders.o")]:
            with self.subTest(f"{compiler} {flags}"):
                elf = (make(f"{compiler} -O2 {flags} {CXX}; {compiler} orders.o") if "-c" in flags
                       else cxx(compiler, flags))
                found = self.frames(elf, in_handle(elf))
                if compiler == "g++" and "lto" in flags:
                    # gcc gives no mangled names to functions that it has inlined everywhere.
                    self.assertEqual(max(map(len, found)), 3)
                else:
                    self.assert_slow_spot(found)
                self.assert_as_llvm(elf, cxx(compiler) if "-g -gsplit" in flags else elf)

    def test_other_forms_of_the_same_dwarf(self):
        link = "objcopy --add-gnu-debuglink=a.debug a.out"
        for recipe in ["objcopy --compress-debug-sections=zlib a.out",
                       "objcopy --compress-debug-sections=zlib-gnu a.out",
                       "objcopy --compress-debug-sections=zstd a.out", "dwz a.out",
                       "cp a.out twin; dwz -m common a.out twin",
                       "cp a.out twin; dwz -5 -m common a.out twin", f"{STRIP}; {link}",
                       f"{STRIP}; mkdir .debug; cp a.debug twin; dwz -rm common a.debug twin; "
                       f"objcopy --compress-debug-sections common; {link}; "
                       "mv a.debug common .debug"]:
            with self.subTest(recipe):
                self.assert_as_llvm(make(recipe, cxx()), cxx())

    def test_debug_dir_and_no_inline(self):
        elf = make(f"{STRIP}; objcopy --add-gnu-debuglink=a.debug a.out; mkdir d; mv a.debug d",
                   cxx())
        places, option = in_handle(cxx()), f"--debug-dir={elf.parent}/d"
        found = self.frames(elf, places, option)
        self.assert_slow_spot(found)
        self.assertEqual(self.frames(elf, places, option, "--no-inline"),
                         [frames[-1:] for frames in found])

    def test_debug_file_of_a_moved_library(self):
        first, moved = (cxx(flags=f"-g -shared -fPIC -Wl,--build-id=0x1234,-Ttext-segment={base}")
                        for base in ("0", "0x3000000000"))
        split = f"objcopy --only-keep-debug {first} a.debug; strip a.out"
        self.assert_as_llvm(make(f"{split}; objcopy --add-gnu-debuglink=a.debug a.out", moved),
                            moved)

    def test_debug_file_whose_layout_does_not_fit(self):
        flags = "-Wl,--build-id=0x1234"
        own = cxx(flags=flags)
        for other in cxx(flags=f"-O0 -g {flags}"), cxx(flags=f"-O0 {flags}"):
            elf = make(f"objcopy --only-keep-debug {other} a.debug; strip a.out; "
                       "objcopy --add-gnu-debuglink=a.debug a.out", own)
            start = in_handle(own).start
            self.assertEqual(self.frames(elf, [start], warning="its layout does not fit"),
                             [[(f"a.out+{start:#x}", None, None)]])

    def test_debug_file_of_a_program_whose_segments_patchelf_has_changed(self):
        elf = cxx(flags="-g -no-pie")
        places = in_handle(elf)
        patch = f"patchelf --set-rpath /{'x' * 9000} a.out"
        linked = make(f"{STRIP}; objcopy --add-gnu-debuglink=a.debug a.out; {patch}", elf)
        self.assertEqual(self.frames(linked, places), self.frames(elf, places))
        mini = make(f"{STRIP}; strip -g a.debug; xz a.debug; "
                    f"objcopy --add-section .gnu_debugdata=a.debug.xz a.out; {patch}", elf)
        self.assertEqual(self.functions(mini, places), self.functions(elf, places))

    def test_long_extended_opcodes_in_a_line_table(self):
        """Zig pads its tables with them."""
        for size in 1, 127, 128, 20000:
            with self.subTest(size):
                elf = make(f"gcc -shared -nostdlib -DPADDING={size} padded_lines.S")
                start = addresses(elf)["first"]
                self.assertEqual(self.frames(elf, [start, start + 1]),
                                 [[("first", "/src/a.zig", line)] for line in (10, 20)])

    def test_forms_of_split_dwarf(self):
        """The second unit has its own shares of the tables of addresses, ranges and strings."""
        pack = "llvm-dwp -e a.out -o a.out.dwp; rm *.dwo"
        for compiler, flags, then in [
                ("g++", "-g -gsplit-dwarf -fdebug-types-section", ":"),
                ("g++", "-gdwarf-4 -gsplit-dwarf -fdebug-types-section", ":"),
                ("g++", "-gdwarf-4 -gsplit-dwarf -fno-reorder-functions", pack),
                ("g++", "-g -gsplit-dwarf", "objcopy --compress-debug-sections=zstd orders.dwo"),
                ("g++", "-g -gsplit-dwarf -fdebug-prefix-map=$PWD=/gone", ":"),
                ("clang++", "-g -gsplit-dwarf=single", ":"),
                ("clang++", "-gdwarf-4 -gsplit-dwarf=single -ffunction-sections", ":"),
                ("clang++", "-gdwarf-4 -gsplit-dwarf -fsplit-dwarf-inlining", ":"),
                ("clang++", "-gdwarf-4 -gsplit-dwarf", pack),
                ("clang++", "-gdwarf-5 -gsplit-dwarf", pack)]:
            with self.subTest(f"{compiler} {flags}; {then}"):
                recipe = (f"{compiler} -O2 {flags} -c -Dmain=other -Dshop=store {CXX} -o first.o; "
                          f"{compiler} -O2 {flags} -c {CXX}; {compiler} first.o orders.o")
                elf = make(f"{recipe}; {then}")
                self.assert_slow_spot(self.frames(elf, in_handle(elf)))
                self.assert_as_llvm(elf, make(re.sub(r"-\w?split-dwarf\S*", "", recipe)))

    def test_functions_without_a_mangled_name_are_qualified(self):
        source = self.write("local.cc", b"""volatile int v;
            namespace shop { namespace { struct Till { void ring() { v = 1; } }; }
                static void count() { v = 2; }
                void open() { Till().ring(); count(); [] { v = 3; }(); } }""")
        elf = make(f"g++ -O2 -g -shared -fPIC {source}")
        code = llvm.symbol_ranges(elf)["_ZN4shop4openEv"][0]
        self.assertEqual({frames[0][0] for frames in self.frames(elf, code)},
                         {"shop::(anonymous namespace)::Till::ring", "shop::count", "shop::open()",
                          "shop::open()::{lambda}::operator()"})

    def test_name_that_cannot_be_demangled_comes_from_dwarf(self):
        source = self.write("new.cc", b"""namespace shop { struct Till {
                void weigh() asm("_ZN4shop4Till5weighITnDaLi3EEEvv"); }; void Till::weigh() {} }""")
        elf = make(f"g++ -g -shared -fPIC {source}")
        self.assertEqual(self.functions(elf, [addresses(elf)["_ZN4shop4Till5weighITnDaLi3EEEvv"]]),
                         ["shop::Till::weigh"])

    def test_missing_parts_cost_one_warning(self):
        for elf, warning in [
                (make(f"{SPLIT}; rm *.dwo"), "split DWARF is not at hand.*orders.dwo"),
                (make(f"{SPLIT}; rm *.dwo; mkfifo orders.dwo"), "orders.dwo cannot be read"),
                (make(f"{SPLIT}; g++ -gdwarf-4 -gsplit-dwarf -c {CXX}"), "from another build"),
                (make(f"{SPLIT}; rm *.dwo; mkfifo a.out.dwp"), "split DWARF"),
                (make("cp a.out twin; dwz -m common a.out twin; rm common; mkfifo common", cxx()),
                 "common, is not at hand")]:
            with self.subTest(warning):
                [[(name, source, _)]] = self.frames(elf, in_handle(elf)[:1], "--no-inline",
                                                    warning=warning)
                self.assertEqual((name, os.path.basename(source)), (CXX_CHAIN[-1], "orders.cc"))

    def test_discarded_code_lends_no_lines(self):
        """The linker leaves its DWARF at address 0, from where it reaches over the live code."""
        source = self.write("dead.c", b"volatile int v; static inline void put(int n) { v += n; }\n"
                            b"int main(void) { put(1); put(2); put(3); return v * v; }\n"
                            b"void dead(void) {\n" + b'put(1); asm(".skip 9");\n' * 400 + b"}\n")
        for compiler, linker in ("gcc", "bfd"), ("gcc", "gold"), ("clang", "lld"):
            with self.subTest(linker):
                elf = make(f"{compiler} -O2 -g -ffunction-sections -fuse-ld={linker} "
                           f"-Wl,--gc-sections {source}")
                [main] = llvm.symbol_ranges(elf)["main"]
                found = {tuple((name, line) for name, _, line in frames)
                         for frames in self.frames(elf, main)}
                # The compiler may leave a line of put outside the range of its inlined call.
                self.assertEqual(found - {(("main", 1),)},
                                 {(("put", 1), ("main", 2)), (("main", 2),)})

    def test_rust(self):
        for mangling, first in ("legacy", RUST_CHAIN[0]), ("v0", "<orders::shop::Order>::checksum"):
            with self.subTest(mangling):
                elf = rust(mangling)
                self.assert_slow_spot(self.frames(elf, in_handle(elf)), [first, *RUST_CHAIN[1:]],
                                      "rs")
                self.assert_as_llvm(elf)

    def test_damage_leaves_the_symbols(self):
        elf, places = cxx(), in_handle(cxx())
        names, chance = self.functions(elf, places[:8]), random.Random(1)
        packed = make("objcopy --compress-debug-sections a.out", elf)
        for base, section in [(elf, ".debug_info"), (elf, ".debug_abbrev"), (elf, ".debug_line"),
                              (packed, ".debug_info")]:
            with self.subTest(section):
                start, size = section_bounds(base, section)
                damaged = self.write("a.out", patched(base.read_bytes(), start, b"\xf7" * size))
                self.assertEqual(self.functions(damaged, places[:8], warning="damaged"), names)
        for section in ["info", "abbrev", "line", "rnglists", "str", "line_str"]:
            start, size = section_bounds(elf, f".debug_{section}")
            for _ in range(8):
                data = bytearray(elf.read_bytes())
                for _ in range(1 + size // 200):
                    data[start + chance.randrange(size)] = chance.randrange(256)
                found = llvm.deltac_frames(self.symbolize(self.write("a.out", data), places).stdout)
                self.assertEqual(found[0][-1].name, "_ZN4shop6handleERKNS_5OrderE")

    def test_debug_file_that_is_cut_short(self):
        elf = make("objcopy --only-keep-debug a.out a.debug; strip -g a.out; objcopy "
                   "--add-gnu-debuglink=a.debug a.out; truncate -s -4000 a.debug", cxx())
        self.assertEqual(self.frames(elf, in_handle(elf)[:1], warning="a.debug"),
                         [[(CXX_CHAIN[-1], None, None)]])


class Mangled(NamesTest):
    def assert_shown(self, expected):
        elf = assemble("".join(f".type {name}, @function; .size {name}, 1; {name}: ret\n"
                               for name in expected))
        found = self.functions(elf, [addresses(elf)[name] for name in expected])
        for (name, wanted), shown in zip(expected.items(), found, strict=True):
            choices = wanted if isinstance(wanted, tuple) else [wanted or name]
            self.assertTrue(shown in choices, f"{name[:80]}: {shown[:200]}")

    def test_long(self):
        names = {}
        for count in 40, 900, 2000:
            types = [f"AFairlyOrdinaryType{1000 + n}" for n in range(count)]
            names[f"_Z5visitIJ{''.join(f'{len(name)}{name}' for name in types)}EEvv"] = (
                f"void visit<{', '.join(types)}>()" if count < 1000 else "visit<...>")
        self.assert_shown(names)

    def test_of_clang_18_and_later(self):
        self.assert_shown({
            "_ZN4shop6repeatITnDaLi3EEEvv": "shop::repeat<...>",
            "_Z6repeatITnDaLi3EEvv.cold": "repeat<...> [clone .cold]",
            "_ZNK4shop3BoxIiE5priceITkNS_5SmallEiEEvT_": "shop::Box<int>::price<...>",
            # libiberty knows requires clauses from GCC 14 on.
            "_ZN4shop4shipIiEEvT_Q5SmallIS1_E":
                ("shop::ship<int>", "void shop::ship<int>(int) requires Small<int>"),
            "_ZN4shop4packIiQgtstT_Li1EEEvS1_":
                ("shop::pack<...>", "void shop::pack<int>(int) requires ((sizeof (int))>(1))"),
            "_ZZN4shop6repeatITnDaLi3EEEvvENKUlvE_clEv": "shop::repeat<...>::...",
            "_ZN4shop4nextIiEEu14__remove_cvrefIT_EOS1_": "shop::next<int>",
            "_ZN4shop5Queue": None})

    def test_past_the_limits(self):
        """Deep; exponentially long; and exponentially slow to search for a pack."""
        doubling = "".join(f"FvS{a}_S{a}_E" for a in ["", *"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"])
        self.assert_shown({f"_Z4deep{'P' * 60000}i": "deep", f"_Z4vast{'P' * 70000}i": None,
                           f"_Z4wide1A{doubling}": None, f"_Z4slowDpFv1A{doubling}E": None})


class Go(NamesTest):
    def test_own_table(self):
        for flags in ("", "-buildmode=pie"):
            with self.subTest(flags):
                elf = go(flags)
                stripped = make("strip a.out", elf)
                self.assert_slow_spot(self.frames(stripped, in_handle(elf)), GO_CHAIN, "go")

    def with_gofunc_moved(self, words):
        """Go 1.27 has moved that field of runtime.moduledata by three words."""
        elf, where = make("strip a.out", go()), addresses(go())
        data = elf.read_bytes()
        module = data.index(struct.pack("<Q", where["runtime.pclntab"]),
                            section_bounds(elf, ".noptrdata")[0] - 1024)
        gofunc = struct.pack("<Q", where.get("go.func.*") or where["go:func.*"])
        at = data.index(gofunc, module)
        decoy = struct.pack("<Q", where["runtime.types"])
        return self.write("moved", patched(data, at, decoy * abs(words) + gofunc * (words > 0)))

    def test_inlined_calls_where_a_later_release_has_them(self):
        places = llvm.code_addresses(go(), 1000)
        self.assertEqual(self.frames(self.with_gofunc_moved(3), places), self.frames(go(), places))

    def test_what_makes_no_sense_is_left_out(self):
        places = llvm.code_addresses(go(), 1000)
        true = self.frames(go(), places)
        self.assertEqual(self.frames(self.with_gofunc_moved(-1), places, warning="unknown version"),
                         [[(frames[-1][0], None, None)] if frames[1:] else frames
                          for frames in true])
        changed = self.write("changed", with_go_records_changed(make("strip a.out", go()), 24))
        self.assertEqual(self.frames(changed, places, warning="unknown version"),
                         [[(frames[-1][0], None, None)] for frames in true])

    def test_agrees_with_addr2line_and_with_its_dwarf(self):
        elf = go()
        places = llvm.code_addresses(elf, 3000)
        ours = self.frames(make("strip a.out", elf), places)
        lines = llvm.output_of("go", "tool", "addr2line", elf,
                               stdin="".join(f"{place:#x}\n" for place in places)).splitlines()
        inlined = 0
        for frames, name, place, dwarf in zip(ours, lines[::2], lines[1::2],
                                              llvm.llvm_frames(elf, places), strict=True):
            if place.endswith(":-1") or name.startswith("go:textfips"):  # padding, or no code
                continue
            self.assertEqual((frames[-1][0], f"{frames[0][1]}:{frames[0][2]}"), (name, place))
            if frames[-1][1] == "<autogenerated>":  # a wrapper, whose DWARF lacks what it inlines
                continue
            self.assertEqual([line for _, _, line in frames[1:]], [f.line for f in dwarf[1:]])
            self.assertEqual([name for name, _, _ in frames[:-1]], [f.name for f in dwarf[:-1]])
            inlined += len(frames) > 1
        self.assertGreater(inlined, 300)


class Nameless(NamesTest):
    def test_grouped_by_function(self):
        for compiler in "gcc", "aarch64-linux-gnu-gcc":
            for flags in "", "-fno-asynchronous-unwind-tables -fno-unwind-tables":
                with self.subTest(f"{compiler} {flags}"):
                    elf = make(f"{compiler} -O2 {flags} {SOURCES}/deep.c")
                    stripped, ranges = make("llvm-objcopy -S a.out", elf), llvm.symbol_ranges(elf)
                    for [code] in ranges["descend"], ranges["compare"]:
                        self.assertEqual(set(self.functions(stripped, code)),
                                         {f"a.out+{code.start:#x}"})

    def test_symbol_without_a_size_names_only_its_own_function(self):
        body = "push %rbx; call .Lnext; pop %rbx; ret"
        for start, end in ("", ""), (".cfi_startproc", ".cfi_endproc"):
            elf = assemble(f".globl first; .type first, @function; first: {start}; {body}; {end}\n"
                           f".Lnext: {start}; mov %edi, %eax; ret; {end}\n")
            first = addresses(elf)["first"]
            self.assertEqual(self.functions(elf, range(first, first + 11)),
                             ["first"] * 8 + [f"fixture+{first + 8:#x}"] * 3)

    def test_mini_debug_info(self):
        elf = make(f"{STRIP}; strip -g a.debug; xz a.debug; "
                   "objcopy --add-section .gnu_debugdata=a.debug.xz a.out", cxx())
        self.assertEqual(self.functions(elf, in_handle(cxx())[:1]), CXX_CHAIN[-1:])

    def test_plainest_alias_wins(self):
        for names in ["strtoimax", "strtol", "__strtol"], ["__GI___wait", "__wait_for_lock"]:
            elf = assemble("".join(f".type {name}, @function; .size {name}, 1; {name}:\n"
                                   for name in names) + "ret\n")
            self.assertEqual(self.functions(elf, [addresses(elf)[names[0]]]), names[1:2])

    def test_plt(self):
        source = self.write("calls.c", b"void one(void), two(void), _Z5threev(void);\n"
                                       b"void *all() { one(); two(); _Z5threev(); return two; }")
        arm, arm_lld = "aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu -fuse-ld=lld"
        signed = "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"
        for command in ["gcc -Wl,-z,lazy", "gcc -Wl,-z,now", "gcc -fcf-protection -Wl,-z,ibtplt",
                        "gcc -fuse-ld=gold", "gcc -fuse-ld=lld", "gcc -fuse-ld=mold",
                        "gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt", arm, f"{arm} {signed}",
                        arm_lld, f"{arm_lld} {signed}", arm_lld.replace("=lld", "=mold")]:
            with self.subTest(command):
                elf = make(f"{command} -O1 -shared -nostdlib -fPIC {source}; llvm-objcopy -S a.out")
                listing = llvm.output_of("llvm-objdump", "-d", "--section=.text", elf)
                stubs = [int(at, 16) for at in re.findall(r"\t(?:callq?|bl)\t(0x\w+)", listing)]
                for stub, name in zip(stubs, ["one", "two", "three()"], strict=True):
                    size = 16 if "aarch64" in command else 6
                    self.assertEqual(set(self.functions(elf, range(stub, stub + size))),
                                     {f"{name}@plt"})

    def test_plt_of_the_c_library_is_as_objdump_says(self):
        listing = llvm.output_of("objdump", "-d", "-j.plt", "-j.plt.got", "-j.plt.sec", LIBC)
        stubs = {int(at, 16): name for at, name in re.findall(r"(?m)^(\w+) <(\S+@plt)>:", listing)}
        kinds = Counter()
        for wanted, name in zip(stubs.values(), self.functions(LIBC, stubs)):
            # objdump gives an IFUNC only by its resolver's address.
            kinds[wanted.startswith("*ABS*")] += 1
            self.assertRegex(name, r"\A\w+@plt\Z" if "*ABS*" in wanted else rf"\A{wanted}\Z")
        self.assertEqual(len(kinds), 2)
