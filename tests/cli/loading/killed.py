"""Commands that are killed, at each step and at random while others run.

DELTAC_RACE_ROUNDS and DELTAC_RACE_SEED set the length and the choices of the race.
"""
# Needs: strace

import os
import random
import signal
import subprocess

from harness.command import DELTAC, HANG_SECONDS
from harness.killing import KillingTest
from harness.loaded import SMALL_MAPS, frames, rules_of
from witness.file_id import file_key
from witness.ranges import Verdict

A, B, C = frames(16, 32, step=0x9000), frames(32, 48, 64), frames(80, 96, step=0x11000)


class KillTest(KillingTest):
    def assert_no_wrong_rule(self, choices):
        """Whatever is found under a key is right for one of the files given for it."""
        pins = self.pins()
        for key in pins.keys():
            self.assertIn(0, [pins.compare(key, rules_of(elf)).counts[Verdict.WRONG]
                              for elf in choices[key]])


class EachStep(KillTest):
    def reset(self, *elves):
        self.on_pins("unload", "--destroy")
        # Making this list takes a call of its own, and every run must take the same steps.
        (self.store / "unloaded").unlink(missing_ok=True)
        if elves:
            self.load(*elves, *SMALL_MAPS)

    def check_one_file(self, before, *command):
        """B is never touched; A is whole, in one version, or gone."""
        for step in self.kill_everywhere(lambda: self.reset(*before), *command):
            with self.subTest(step):
                self.assert_no_wrong_rule({file_key(A): (A, C), file_key(B): (B,)})
                path = self.listed().get(file_key(A))
                self.assert_holds(B, by_key={file_key(A): C if path.endswith(".deltac") else A}
                                  if path else {})

    def test_first_load(self):
        blob = self.build(A)
        for step in self.kill_everywhere(self.reset, "load", blob, *SMALL_MAPS, "--mode", "644"):
            with self.subTest(step):
                self.load(blob, *SMALL_MAPS, "--mode", "644")
                self.assert_holds(A)
                self.assertEqual({pin.stat().st_mode & 0o777 for pin in self.pin_dir.iterdir()
                                  if not pin.is_dir()}, {0o644})

    def test_load(self):
        self.deltac("build", A)
        self.check_one_file([B], "load", A)

    def test_replace(self):
        self.check_one_file([A, B], "load", self.write("new.deltac", self.revised(A, C)))

    def test_unload(self):
        self.check_one_file([A, B], "unload", A)

    def test_destroy(self):
        for step in self.kill_everywhere(lambda: self.reset(A), "unload", "--destroy"):
            with self.subTest(step):
                kept = [A] if self.listed() else []
                self.load(B, *SMALL_MAPS)
                self.assert_holds(B, *kept)


class Race(KillTest):
    fatal_calls = 45, 90

    def test_loads_and_unloads(self):
        rounds = int(os.environ.get("DELTAC_RACE_ROUNDS", 12))
        rng = random.Random(int(os.environ.get("DELTAC_RACE_SEED", 1)))
        files = {file_key(elf): elf for elf in
                 (frames(16, 32 * n, 32 * n + 32, step=0x4000 * n) for n in range(1, 9))}
        better = {key: self.write(f"{key:x}.deltac", self.revised(elf, C))
                  for key, elf in list(files.items())[:3]}
        self.load(*files.values(), *SMALL_MAPS)
        deaths = 0

        def start():
            command = rng.choice([
                ["load", *rng.sample([*files.values(), *better.values()], 5)],
                ["load", *rng.sample([*files.values(), *better.values()], 5)],
                ["unload", *rng.sample(list(files.values()), 3)],
                ["unload", "--all"]])
            is_killed = rng.random() < 0.7
            killer = self.killer("bpf", rng.randint(*self.fatal_calls)) if is_killed else ()
            return subprocess.Popen([*killer, DELTAC, *command, "--pin-dir", self.pin_dir, "-q"],
                                    env=self.env, stderr=subprocess.PIPE, text=True)

        for _ in range(rounds):
            racers = [start() for _ in range(4)]
            errors = [racer.communicate(timeout=HANG_SECONDS)[1] for racer in racers]
            for racer, said in zip(racers, errors):
                self.assertIn(racer.returncode, (0, 1, -signal.SIGKILL), said)
                self.assertRegex(said, r"\A(.*(not loaded in|pins are for 16 files).*\n)*\Z")
                deaths += racer.returncode < 0
            self.assert_no_wrong_rule({key: (elf, C) for key, elf in files.items()})
            self.assert_holds(by_key={key: C if path.endswith(".deltac") else files[key]
                                      for key, path in self.listed().items()})
        print(f"# {rounds} rounds, {deaths} of {4 * rounds} commands killed")
        self.assertGreater(deaths, 0)
        self.on_pins("unload", "--all")
        self.assert_holds()


class EachStepNative(EachStep):
    layout = "native"


class RaceNative(Race):
    layout = "native"
    fatal_calls = 8, 25
