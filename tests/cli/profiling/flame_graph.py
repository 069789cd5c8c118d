"""The SVG flame graph, as a file and in Chromium."""
# Needs: chromium fonts-dejavu-core

from itertools import combinations
from math import dist
from xml.etree import ElementTree

from harness.browser import Browser
from harness.reports import ODD_NAMES, ODD_STACKS, STACKS, ReportTest

GROUPS = "[...document.querySelectorAll('#boxes g')]"
SHOWN = GROUPS + """.filter(g => getComputedStyle(g).display != 'none').map(g => [
    g.firstChild.textContent.split('\\n')[0],
    ...['x', 'width'].map(name => Math.round(g.children[1].getAttribute(name)))])"""
WHOLE = [["all", 10, 1180], ["app", 10, 944], ["[incomplete: no rule]", 10, 59], ["lex", 10, 59],
         ["main", 69, 885], ["parse", 69, 472], ["parse", 187, 354], ["lex", 187, 354],
         ["write", 541, 236], ["sys_write", 541, 236], ["jitted", 777, 177], ["sh", 954, 236],
         ["main", 954, 236]]
TOWERS = "".join(f"app;tower{i};{'f;' * 997}leaf 1\n" for i in range(300)) + "app;hot 300\n"


def box(name):
    return f"{GROUPS}.find(g => g.firstChild.textContent.startsWith('{name}\\n')).children[1]"


def tooltips(path):
    return [group[0].text for group in ElementTree.parse(path).find("*[@id='boxes']")]


class File(ReportTest):
    def test_tooltips(self):
        found = tooltips(self.report("a.svg", STACKS))
        for text in ("all\n100 samples, 100.00%", "sys_write\n20 samples, 20.00%, kernel",
                     "jitted\n15 samples, 15.00%, guessed"):
            self.assertIn(text, found)
        self.assertIn("f\n1 call, 100.00%", tooltips(self.report("a.svg", "a;f 1\n", period_ns=0)))

    def test_order_of_stacks_changes_nothing(self):
        backwards = "".join(reversed(STACKS.splitlines(keepends=True)))
        self.assertEqual(self.report("a.svg", STACKS).read_bytes(),
                         self.report("b.svg", backwards).read_bytes())

    def test_large_profile_keeps_its_widest_frames(self):
        wide = "".join(f"app;f{i % 300};g{i} 1\n" for i in range(100_000)) + "app;hot 300\n"
        long_names = f"app;{('x' * 9000 + ';') * 900}f 1\napp;hot 300\n"
        for stacks in (TOWERS, wide, long_names):
            path = self.report("a.svg", stacks)
            self.assertLess(path.stat().st_size, 3_500_000)
            self.assertIn("left out", path.read_text("utf-8"))
            self.assertTrue(any(text.startswith("hot\n300 ") for text in tooltips(path)))


class InBrowser(ReportTest):
    def setUp(self):
        super().setUp()
        self.browser = Browser()
        self.addCleanup(self.browser.close)

    def show(self, stacks, scripts=True, **options):
        self.browser.open(self.report("a.svg", stacks, **options), scripts)

    def share(self):
        return self.browser.evaluate("document.getElementById('share').textContent")

    def search(self, text):
        self.browser.press("Escape")
        self.browser.press("/")
        self.browser.type(text)
        return self.share()

    def assert_names_fit(self):
        spare = self.browser.evaluate(GROUPS + """.filter(g => g.children[2]).map(
            g => g.children[1].getBBox().width - g.children[2].getBBox().width)""")
        self.assertGreaterEqual(min(spare), 0)

    def test_without_scripts(self):
        self.show(STACKS, scripts=False)
        self.assertEqual(self.browser.evaluate(SHOWN), WHOLE)
        self.assertIsNone(self.browser.evaluate("document.getElementById('controls')"))
        self.assert_names_fit()
        legend = dict(self.browser.evaluate("""[...document.querySelectorAll('#header g')].map(
            g => [g.textContent, [g.classList[0][0], getComputedStyle(g).fill]])"""))
        self.assertEqual(len({colour for _, colour in legend.values()}), 5)
        for name, kind in (("app", "command"), ("main", "native"), ("sys_write", "kernel"),
                           ("jitted", "guessed"),
                           ("[incomplete: no rule]", "incomplete stack")):
            self.assertEqual(self.browser.evaluate(f"{box(name)}.parentNode.classList[0][0]"),
                             legend[kind][0])

    def test_each_language_has_its_colour(self):
        languages = "Python", "Ruby", "PHP", "Perl", "Java", "JavaScript", ".NET"
        self.show(STACKS + "".join(f"app;f{name}@a@@0@{name} 9\n" for name in languages) +
                  "app;f;g_[i] 9\n")
        legend = dict(self.browser.evaluate("""[...document.querySelectorAll('#header g')].map(
            g => [g.textContent, getComputedStyle(g).fill.match(/\\d+/g).map(Number)])"""))
        self.assertLessEqual({*languages, "inlined"}, set(legend))
        for one, other in combinations(legend, 2):
            self.assertGreater(dist(legend[one], legend[other]), 35, (one, other))
        for name in languages:
            self.assertIn(f"f{name} (a)\n9 samples, 5.23%, {name}", tooltips(self.dir / "a.svg"))

    def test_zoom_and_reset(self):
        self.show(STACKS)
        self.browser.click(box("parse"))
        self.assertEqual(self.browser.evaluate(SHOWN), [
            *([name, 10, 1180] for name in ("all", "app", "main", "parse")),
            ["parse", 305, 885], ["lex", 305, 885]])
        self.browser.click("document.getElementById('reset')")
        self.assertEqual(self.browser.evaluate(SHOWN), WHOLE)
        self.assert_names_fit()

    def test_search(self):
        self.show(STACKS)
        for text, percent in (("PARSE", 40), ("lex", 35), ("write", 20), ("(", 0), ("all", 0)):
            self.assertEqual(self.search(text), f"Matched: {percent}.00%")
        self.search("lex")
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('.match').length"), 2)
        self.browser.press("Escape")
        self.assertEqual(self.share(), "")

    def test_names_stay_text(self):
        self.show(ODD_STACKS, title="</title><script>window.ran=1</script>%ff")
        self.browser.press("Escape")
        self.assertEqual({name for name, _, _ in self.browser.evaluate(SHOWN)},
                         {"all", *ODD_NAMES.values()})
        self.assertIsNone(self.browser.evaluate("window.ran"))
        self.assertEqual(self.search("<script>"), "Matched: 14.29%")

    def test_tall_graph_opens_at_its_root(self):
        self.show(TOWERS)
        self.browser.evaluate("new Promise(requestAnimationFrame)")
        self.browser.click(box("hot"))
        self.assertEqual([name for name, _, _ in self.browser.evaluate(SHOWN)],
                         ["all", "app", "hot"])
        scrolled = self.browser.evaluate("document.getElementById('scroller').scrollTop")
        self.assertGreater(scrolled, 0)
        # A screenshot shows the top of the document.
        self.assertEqual(self.browser.evaluate("scrollY"), 0)
        self.browser.click("document.getElementById('search')")
        self.browser.type("hot")
        self.assertEqual(self.share(), "Matched: at least 50.00%")

    def test_no_samples(self):
        self.show("")
        self.assertEqual(self.search("f"), "Matched: 0.00%")
        self.assertIn("0 samples", self.browser.evaluate(
            "document.getElementById('summary').textContent"))
