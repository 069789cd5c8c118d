"""Two files that share an ID never get each other's rules."""

from harness.recipes import SHARED, RulesTest, addresses, make
from witness.file_id import file_id

SIZES = {"one": 24, "two": 40}


class SameId(RulesTest):
    def setUp(self):
        super().setUp()
        for name, size in SIZES.items():
            elf = make(f"gcc {SHARED} -Wl,--build-id=none -DSIZE={size} -c same-id.S;"
                       f"gcc {SHARED} -Wl,--build-id=none same-id.o")
            self.write(name, elf.read_bytes())
        self.where = addresses(elf)
        self.assertEqual(file_id(self.dir / "one"), file_id(self.dir / "two"))

    def assert_own_rules(self):
        for name, size in SIZES.items():
            self.assert_answers(name, self.where,
                                {"body": f"cfa=rsp+{size + 8} ra=[cfa-8] fp=same"}, options=())

    def stored_digest(self):
        return self.info(self.stored_blob(self.dir / "one"))["digest"]

    def test_lookup(self):
        self.deltac("build", "one")
        self.assert_own_rules()

    def test_the_store_keeps_the_first(self):
        self.deltac("build", "-q", "one")
        self.assertIn("digests differ", self.deltac("build", "two", status=1).stderr)
        self.assertEqual(self.stored_digest(), self.info("one")["digest"])
        self.assertNotEqual(self.stored_digest(), self.info("two")["digest"])

    def test_both_in_one_run(self):
        done = self.deltac("build", "-j2", "one", "two", status=1)
        self.assertIn("1 built, 0 up to date, 0 skipped, 1 failed", done.stdout)
        self.assert_own_rules()

    def test_force_replaces_and_says_so(self):
        self.deltac("build", "one")
        self.assertIn("different digest", self.deltac("build", "--force", "two").stderr)
        self.assertEqual(self.stored_digest(), self.info("two")["digest"])
        self.assert_own_rules()

    def test_validate(self):
        blob = self.build("one")
        self.assert_refused(["validate", blob, "--against", "two"], blob, "digests differ")

    def test_a_rewritten_file_has_a_new_id(self):
        blob = self.build("one")
        self.assert_refused(["validate", blob, "--against", make("strip a.out", self.dir / "one")],
                            blob, "is for file ID")
