"""Run the report writers on folded text; tests/tools/report.c gives its syntax."""

import subprocess

from .command import DELTAC, HANG_SECONDS, CommandTest

STACKS = """\
app;main;parse;parse;lex 30
app;main;parse 10
app;main;write;sys_write_[k] 20
app;main;jitted_[fp] 15
app;[incomplete: no rule];lex 5
sh;main 20
"""

# A name as the test program takes it, and as people read it.
ODD_NAMES = {
    "a%0ab%0d 7": r"a\x0ab\x0d 7",
    "[u8%3b 4]": "[u8; 4]",
    "</title><script>window.ran=1</script>": "</title><script>window.ran=1</script>",
    "]]>&amp%3b\"'": "]]>&amp;\"'",
    "bad%ff%c3": r"bad\xff\xc3",
    "%ef%bf%bf%ed%a0%80%e2%80%a8": r"\xef\xbf\xbf\xed\xa0\x80\xe2\x80\xa8",
    "größe関数": "größe関数",
}
ODD_STACKS = "".join(f"{name};{name} 1\n" for name in ODD_NAMES)


class ReportTest(CommandTest):
    def run_writer(self, output, stacks, period_ns=10_000_000, title="app", status=0):
        done = subprocess.run([DELTAC.parent / "tests/tools/report", output, str(period_ns), title],
                              input=stacks, cwd=self.dir, capture_output=True, encoding="utf-8",
                              timeout=HANG_SECONDS)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def report(self, name, stacks, **options):
        self.run_writer(name, stacks, **options)
        return self.dir / name
