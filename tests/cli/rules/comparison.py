"""The comparison that the exactness figures rest on sees each kind of difference."""

import unittest

from witness.ranges import Verdict, compare

A = "cfa=rsp+8 ra=[cfa-8] fp=same"
B = "cfa=rsp+16 ra=[cfa-8] fp=same"
EXPECTED = [(10, 20, A), (24, 30, "stop"), (34, 40, B)]

# (name, what differs from EXPECTED by index, bytes that a rule may run on, bytes by verdict)
CASES = [
    ("equal", {}, 0, {"exact": 22}),
    ("another rule", {0: (10, 20, B)}, 0, {"exact": 12, "wrong": 10}),
    ("a false stop", {2: (34, 40, "stop")}, 0, {"exact": 16, "wrong": 6}),
    ("starts late", {0: (11, 20, A)}, 0, {"exact": 21, "missing": 1}),
    ("starts early", {0: (9, 20, A)}, 0, {"exact": 22, "wrong": 1}),
    ("gives up", {2: (34, 40, "unsupported why")}, 0, {"exact": 16, "unsupported": 6}),
    ("runs on", {0: (10, 24, A)}, 0, {"exact": 22, "wrong": 4}),
    ("may run on", {0: (10, 24, A)}, 4, {"exact": 22}),
    ("runs on too far", {0: (10, 24, A)}, 3, {"exact": 22, "wrong": 4}),
    ("stop runs on", {1: (24, 34, "stop")}, 4, {"exact": 22, "wrong": 4}),
    ("runs past the end", {2: (34, 42, B)}, 4, {"exact": 22, "wrong": 2}),
]


class Comparison(unittest.TestCase):
    def test_verdicts(self):
        for name, changes, run_on, counts in CASES:
            with self.subTest(name):
                actual = [changes.get(i, row) for i, row in enumerate(EXPECTED)]
                tally = compare(EXPECTED, actual, run_on=run_on)
                self.assertEqual(tally.counts, {Verdict(k): n for k, n in counts.items()})

    def test_overlapping_rows_are_refused(self):
        with self.assertRaises(ValueError):
            compare(EXPECTED, [(10, 25, A), (24, 30, "stop")])
