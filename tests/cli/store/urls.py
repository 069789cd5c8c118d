"""`load` and `profile` ask the folders of DELTAC_URLS before they compile."""
# Needs: nginx openssl

import base64
import gzip
import itertools
import json
import os
import re
import shutil
import struct
import subprocess
import time
from pathlib import Path

from harness.command import DELTAC
from harness.inputs import patched
from harness.loaded import (CHECKED, MACHINE, REVISION, SMALL_MAPS, LoaderTest, excerpt_at,
                            frames, sealed, with_path)
from harness.recipes import make
from harness.servers import HTTP, HTTPS, Mock, Nginx, WithServers, blob_name, certificate, response
from witness.file_id import file_key

# Offsets in a blob's header.
DIGEST, CODE_DIGEST, ROWS = 40, 48, 88

ONE, TWO, THREE = (frames(size) for size in (464, 480, 496))
REAL = Path("/usr/bin/true")


class FetchingTest(WithServers, LoaderTest):
    def forget(self):
        """Back to a host that has nothing."""
        if self.pin_dir.exists():
            shutil.rmtree(self.pin_dir)
        shutil.rmtree(self.store, ignore_errors=True)

    def fetch(self, urls, *args, warning=None):
        """Loads on a fresh host, and returns how many blobs were fetched."""
        self.forget()
        self.env["DELTAC_URLS"] = urls
        done = self.load("--json", *SMALL_MAPS, *args)
        self.assertRegex(done.stderr, rf"\Adeltac: {warning}.*\n\Z" if warning else r"\A\Z")
        self.warning = done.stderr
        return json.loads(done.stdout)["fetched"]

    def assert_compiles(self, url, cause):
        """The server costs one warning, and the files get the rules and blobs of this host."""
        self.assertEqual(self.fetch(url, "-j1", ONE, TWO, warning=rf"\S+: warning: .*({cause})"), 0)
        self.assert_holds(ONE, TWO)
        self.assertEqual({blob.read_bytes() for blob in self.stored_blobs()}, self.true_blobs)


class Serving(FetchingTest):
    def test_a_built_folder_over_each_protocol(self):
        self.publish(ONE, REAL)
        nginx = Nginx(self)
        self.env["SSL_CERT_FILE"] = str(certificate())
        for url in (HTTP, HTTPS, f"file://{self.www}"):
            with self.subTest(url):
                self.assertEqual(self.fetch(url, "-j1", ONE, TWO, REAL), 2)
                for elf in (ONE, REAL):
                    self.assertEqual(self.stored_blob(elf).read_bytes(), self.published(elf))
                for elf in (ONE, TWO):
                    self.assert_rules(self.pins(), file_key(elf), elf)
                requests = nginx.requests()
                if url.startswith("http"):
                    self.assertEqual({request[:2] for request in requests}, {
                        (f"/{blob_name(elf)}", 404 if elf == TWO else 200)
                        for elf in (ONE, TWO, REAL)})
                    self.assertEqual(len({request.connection for request in requests}), 1)

    def test_the_rules_are_the_servers_and_gc_keeps_them(self):
        self.write(self.www / blob_name(ONE), self.revised(ONE, TWO, newer_by=0))
        self.assertEqual(self.fetch(f"file://{self.www}", self.install("one", ONE)), 1)
        self.on_pins("gc")
        self.assert_holds(by_key={file_key(ONE): TWO})
        self.assertEqual(self.stored_blobs(), {self.stored_blob(ONE)})

        with self.subTest("the way back that the manual gives"):
            del self.env["DELTAC_URLS"]
            self.stored_blob(ONE).unlink()
            self.on_pins("unload", "--destroy")
            self.load(*SMALL_MAPS)
            self.assert_holds(ONE)

    def test_settings_as_people_write_them(self):
        self.publish(ONE, folder="a b/c")
        self.publish(TWO)
        nginx = Nginx(self)
        for urls in (f"{HTTP}/a%20b/c/ {HTTP}/", f" \t{HTTP}/a%20b/c///\n\n {HTTP}// \r\n",
                     f"{HTTP.upper()}/a%20b/c#top\t{HTTP}"):
            with self.subTest(urls):
                self.assertEqual(self.fetch(urls, ONE, TWO), 2)
                self.assertEqual(nginx.statuses(), {f"/a%20b/c/{blob_name(ONE)}": 200,
                                                    f"/a%20b/c/{blob_name(TWO)}": 404,
                                                    f"/{blob_name(TWO)}": 200})
        self.assertEqual(self.fetch(f"file://{self.www}/a%20b/c// file://localhost{self.www}",
                                    ONE, TWO), 2)
        for blank in ("", " \t\n"):
            self.assertEqual(self.fetch(blank, ONE), 0)

    def test_a_bad_setting_costs_only_itself(self):
        self.publish(ONE)
        good = f"file://{self.www}"
        for bad, cause in ((self.www, "does not begin with http"), ("ftp://127.0.0.1", "begin"),
                           ("http://me:secret@127.0.0.1:port", "malformed")):
            with self.subTest(bad):
                self.assertEqual(self.fetch(f"{bad} {good}", ONE,
                                            warning=f"DELTAC_URLS: .*URL 1: .*{cause}"), 1)
                self.assertNotIn("secret", self.warning)
        self.assertEqual(self.fetch(f"{good} " * 17, ONE, warning="DELTAC_URLS: .*first 16"), 1)
        for self.env["DELTAC_TIMEOUT"] in ("0", "5s", "nan", "3601"):
            self.assertEqual(self.fetch(good, ONE, warning="DELTAC_TIMEOUT: .*seconds"), 1)

    def test_a_bad_scheme_is_named_though_no_blob_is_needed(self):
        self.load(*SMALL_MAPS, ONE)
        self.env["DELTAC_URLS"] = "htp://me:secret@127.0.0.1"
        self.assertRegex(self.load(ONE).stderr, r"\Adeltac: DELTAC_URLS: .*URL 1: .*file://\n\Z")

    def test_a_folder_that_has_never_had_a_blob_is_doubted(self):
        self.publish(ONE, folder="blobs")
        Nginx(self)
        for base in (HTTP, f"file://{self.www}"):
            with self.subTest(base):
                self.fetch(base, ONE, TWO, warning=f"{base}/?: .*in 2 requests: check the path")
                self.assertEqual(self.fetch(f"{base}/blobs", ONE, TWO), 1)
                self.assertEqual(self.load(THREE).stderr, "")

    def test_a_password_that_is_not_escaped_is_not_shown(self):
        for mark in "/?#":
            self.fetch(f"{self.dead_url()}{mark}secret@127.0.0.1/blobs", ONE,
                       warning="URL 1 of DELTAC_URLS: .*connect")
            self.assertNotRegex(self.warning, r"secret|127\.0")

    def test_content_encoding(self):
        def encoded(encoding, body):
            return Mock(self, lambda *_: [response(body, 200, f"Content-Encoding: {encoding}")]).url

        self.publish(ONE)
        self.assertEqual(self.fetch(encoded("gzip", gzip.compress(self.published(ONE))), ONE), 1)
        self.assertEqual(self.stored_blob(ONE).read_bytes(), self.published(ONE))
        self.fetch(encoded("gzip", gzip.compress(bytes(1 << 22))), ONE, warning=".*longer than")
        self.fetch(encoded("other", b"data"), ONE, warning=".*Content-Encoding")

    def test_without_libcurl(self):
        self.publish(ONE)
        library = Path("/usr/lib/x86_64-linux-gnu/libcurl.so.4").resolve()
        subprocess.run(["mount", "--bind", self.write("empty", b""), library], check=True)
        self.addCleanup(subprocess.run, ["umount", "--lazy", library], check=True)
        self.assertEqual(self.fetch(f"file://{self.www}", ONE, TWO,
                                    warning="DELTAC_URLS: .*needs libcurl.so.4"), 0)
        self.assert_holds(ONE, TWO)

    def test_secrets_are_sent_and_never_shown(self):
        mock = Mock(self, lambda *_: [response(status=401)])
        url = mock.url.replace("//", "//me:secret@") + "/blobs/?token=secret"
        self.fetch(url, ONE, warning=f"{mock.url}/blobs: warning: .*HTTP status 401")
        self.assertNotIn("secret", self.warning)
        self.assertIn(f"GET /blobs/{blob_name(ONE)}?token=secret ", mock.heads[0])
        self.assertIn(base64.b64encode(b"me:secret").decode(), mock.heads[0])

    def test_redirects_keep_tls(self):
        self.publish(ONE)
        nginx = Nginx(self, f"rewrite ^/up(/.*) {HTTPS}$1; rewrite ^/down(/.*) {HTTP}$1;")
        self.env["CURL_CA_BUNDLE"] = str(certificate())
        self.assertEqual(self.fetch(f"{HTTP}/up", ONE), 1)
        nginx.requests()
        self.assertEqual(self.fetch(f"{HTTPS}/down", ONE, warning=".*another protocol"), 0)
        self.assertEqual(nginx.statuses(), {f"/down/{blob_name(ONE)}": 302})

    def test_profile(self):
        self.publish(program := shutil.which("sh"))
        nginx = Nginx(self)
        self.env["DELTAC_URLS"] = HTTP
        script = f"until [ -e {self.stored_blob(program)} ]; do :; done; ls -l /proc/self/fd/"
        listing = self.deltac("profile", "-q", "-o", "out.folded", "--", "sh", "-c", script).stdout
        self.assertEqual(nginx.statuses()[f"/{blob_name(program)}"], 200)
        self.assertEqual(self.stored_blob(program).read_bytes(), self.published(program))
        self.assertNotIn("socket:", listing)


class Asking(FetchingTest):
    def setUp(self):
        super().setUp()
        self.publish(ONE, TWO)
        self.nginx = Nginx(self)

    def libraries_of(self, *args, status=0):
        """The libraries that a run maps, by the dynamic loader's own account."""
        said = self.deltac(*args, status=status, wrapper=("env", "LD_DEBUG=files")).stderr
        return set(re.findall(r"file=(\w+)\S* \[0\];  generating link map", said))

    def test_nothing_is_asked_and_libcurl_stays_out_unless_a_blob_is_needed(self):
        load = ("load", "--pin-dir", self.pin_dir)
        self.assertNotRegex(subprocess.check_output(["ldd", DELTAC]), b"libcurl|libarchive")
        self.assertNotIn("libcurl", self.libraries_of(*load, THREE))
        self.env["DELTAC_URLS"] = HTTP
        for args in (["--version"], ["id", ONE], ["info", ONE], ["lookup", ONE, "0x10000"],
                     ["audit", ONE], ["build", ONE], [*load, ONE], [*load, "--vdso"], load,
                     ["gc", *load[1:]], ["list", *load[1:]]):
            with self.subTest(args):
                libraries = self.libraries_of(*args)
                self.assertIn("libzstd", libraries)
                self.assertEqual({"libcurl", "libarchive"} & libraries, set())
        with self.subTest("a file that is loaded, and no longer in the store"):
            shutil.rmtree(self.store)
            self.assertNotIn("libcurl", self.libraries_of(*load, ONE))
        self.assertEqual(self.nginx.requests(), [])
        self.assertIn("libcurl", self.libraries_of(*load, TWO))
        self.assertEqual(self.nginx.statuses(), {f"/{blob_name(TWO)}": 200})

    def test_a_rescan_fetches_what_an_upgrade_brings(self):
        self.load(*SMALL_MAPS, self.install("library", THREE))
        self.install("incoming", ONE).rename(self.dir / "library")
        self.env["DELTAC_URLS"] = HTTP
        self.on_pins("gc")
        self.assertIn("fetched 1 blob\n", self.load().stdout)
        self.assertEqual(self.nginx.statuses(), {f"/{blob_name(ONE)}": 200})
        self.assert_holds(ONE)

    def test_404_is_remembered_for_ten_minutes(self):
        def asks():
            # With --no-infer nothing is saved, so each run needs the blob anew.
            self.load("--no-infer", THREE)
            self.on_pins("unload", "--all")
            return list(self.nginx.statuses().values())

        def age(seconds):
            entries = struct.iter_unpack("<QQ", (memory := self.store / "absent").read_bytes())
            memory.write_bytes(b"".join(struct.pack("<QQ", question, question and now - seconds)
                                        for question, _ in entries))

        self.env["DELTAC_URLS"], now = HTTP, int(time.time())
        self.assertEqual([asks(), asks()], [[404], []])
        self.assertEqual((self.store / "absent").stat().st_mode & 0o777, 0o600)
        for seconds, wanted in ((300, []), (601, [404]), (-3600, [404])):
            age(seconds)
            self.assertEqual(asks(), wanted, seconds)
        self.env["DELTAC_URLS"] = f"{HTTP}/other"
        self.assertEqual([asks(), asks()], [[404], []])
        self.publish(THREE, folder="other")
        (self.store / "absent").unlink()
        self.assertEqual(asks(), [200])

    def test_a_weaker_blob_counts_as_missing(self):
        true = self.published(ONE)
        for name, weaker in (("older", sealed(patched(true, REVISION, b"\1\0"))),
                             ("plain", self.build(ONE, options=["--no-infer"]).read_bytes())):
            with self.subTest(name):
                self.write(self.www / name / blob_name(ONE), weaker)
                self.assertEqual(self.fetch(f"{HTTP}/{name}", ONE), 0)
                self.assertEqual(self.stored_blob(ONE).read_bytes(), true)
                self.assertEqual(self.fetch(f"{HTTP}/{name} {HTTP}", ONE), 1)
                self.assertEqual(self.stored_blob(ONE).read_bytes(), true)
        self.assertEqual(self.fetch(f"{HTTP}/plain", "--no-infer", ONE), 1)

    def test_rows_from_a_debug_file_are_kept_from_a_weaker_blob(self):
        program = self.install("program", make(
            "gcc -g -O2 -fno-asynchronous-unwind-tables hello.c -o a.out"))
        (self.dir / "debug").mkdir()
        for command in (["--only-keep-debug", program, self.dir / "debug/program.debug"],
                        ["--strip-debug", "--add-gnu-debuglink", self.dir / "debug/program.debug",
                         program]):
            subprocess.run(["objcopy", *command], check=True)
        true = self.build(program, options=["--debug-dir", "debug"]).read_bytes()
        self.assertNotEqual(true, self.blob(program))
        self.publish(program, options=["--debug-dir", "debug", "--no-infer"])
        self.assertEqual(self.fetch(HTTP, program), 0)
        self.assertEqual(self.stored_blob(program).read_bytes(), true)

    def test_a_path_in_a_blob_is_dropped(self):
        true = self.published(ONE)
        self.write(self.www / blob_name(ONE), with_path(true, THREE))
        self.assertEqual(self.fetch(HTTP, ONE), 1)
        self.assertEqual(self.stored_blob(ONE).read_bytes(), true)


class Failing(FetchingTest):
    def setUp(self):
        super().setUp()
        self.publish(ONE, TWO)
        self.true_blobs = {self.published(ONE), self.published(TWO)}

    def assert_scripts(self, cases, requests=1):
        for name, script, cause in cases:
            with self.subTest(name):
                mock = Mock(self, script)
                self.assert_compiles(mock.url, cause)
                self.assertLessEqual(len(mock.names), requests)

    def test_down(self):
        self.assert_compiles(dead := self.dead_url(), "connect")
        self.assertEqual(self.fetch(f"{dead} file://{self.www}", ONE, TWO, warning=dead), 2)

    def test_many_threads_give_one_warning(self):
        files = [self.write(f"{n}.so", ONE.read_bytes() + bytes(n)) for n in range(16)]
        self.assertEqual(self.fetch(dead := self.dead_url(), "-j8", *files, warning=dead), 0)
        self.assertEqual(len(self.listed()), 16)

    def test_wrong_blobs(self):
        true = self.published(ONE)
        self.assert_scripts((name, lambda *_, body=body: [response(body)], cause) for
                            name, body, cause in [
            ("a login page", b"<html>Sign in</html>", "not a deltac blob"),
            ("nothing", b"", "empty file"),
            ("cut", true[:-1], "cut short"),
            ("a flipped bit", patched(true, len(true) - 1, bytes([true[-1] ^ 1])), "checksum"),
            ("rows that do not decode", sealed(true + bytes([2, 3, 0, 1, 0])), "damaged"),
            ("another file's", self.published(TWO), "blob of another file"),
            ("another machine's", sealed(patched(true, MACHINE, b"\xb7")), "of another file"),
            ("no code digest", sealed(patched(true, excerpt_at(true), bytes(4))), "no code digest"),
            ("too many rows", sealed(patched(true, ROWS, b"\0\0\0\1")), "more rows"),
            ("a later format", sealed(patched(true, CHECKED, b"\2")), "upgrade deltac"),
        ])

    def test_other_digests_do_not_silence_the_server(self):
        true = self.published(ONE)
        for name, at in (("tables", DIGEST), ("code", CODE_DIGEST)):
            with self.subTest(name):
                self.write(self.www / blob_name(ONE), sealed(patched(true, at, b"12345678")))
                self.assertEqual(self.fetch(Mock(self, self.faithful).url, "-j1", ONE, TWO,
                                            warning=".*their digests differ"), 1)
                self.assertEqual(self.stored_blob(ONE).read_bytes(), true)

    def test_403_counts_as_missing(self):
        mock = Mock(self, lambda mock, name: (self.faithful(mock, name) if name == blob_name(TWO)
                                              else [response(status=403)]))
        self.assertEqual(self.fetch(mock.url, "-j1", ONE, THREE, TWO, warning=".*status 403"), 1)

    def test_wrong_answers(self):
        true = self.published(ONE)
        self.assert_scripts([
            ("an error", lambda *_: [response(true, 500)], "HTTP status 500"),
            ("hanging up", lambda *_: [], "nothing|[Ee]mpty"),
            ("hanging up halfway", lambda *_: [response(true[:50], length=len(true))], "partial"),
            ("no HTTP", lambda *_: [b"\x1b[2Jhello\r\n\r\n"], "protocol|Weird"),
            ("to a file", lambda _, name: [
                response(b"", 302, f"Location: file://{self.www}/{name}")], "another protocol"),
        ])
        self.assert_scripts([("in a circle", lambda *_: [response(b"", 302, "Location: /again")],
                              "redirects")], requests=6)

    def test_endless(self):
        def endless(head):
            return lambda *_: itertools.chain([head], itertools.repeat(bytes(4096)))

        self.assert_scripts([
            ("a blob", endless(b"HTTP/1.1 200 OK\r\n\r\n"),
             f"longer than {ONE.stat().st_size + 65536} bytes"),
            ("an error page", endless(b"HTTP/1.1 500 X\r\n\r\n"), "HTTP status 500"),
        ])

    def test_slow(self):
        def dripping(head, drop):
            def script(mock, _):
                yield head
                while not mock.hold(0.02):
                    yield drop
            return script

        self.env["DELTAC_TIMEOUT"] = "0.05"
        self.assert_scripts((name, script, "too slow") for name, script in [
            ("silent", dripping(b"", b"")),
            ("in its headers", dripping(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n")),
            ("in its body", dripping(b"HTTP/1.1 200 OK\r\n\r\n", b"x")),
        ])

    def test_waits_add_up(self):
        def dawdling(mock, _):
            mock.hold(0.4)
            yield response(status=404)

        # Each answer comes in time by itself, and owes 0.2 s.
        self.env["DELTAC_TIMEOUT"] = "0.3"
        mock = Mock(self, dawdling)
        self.fetch(mock.url, "-j1", ONE, TWO, THREE, warning=".*too slow")
        self.assertLessEqual(len(mock.names), 2)

    def test_certificates(self):
        nginx = Nginx(self, pem=(other := certificate("127.0.0.2")))
        self.assert_compiles(HTTPS, "certificate")
        self.env["CURL_CA_BUNDLE"] = str(other)
        self.assert_compiles(HTTPS, "subject name")
        self.env["CURL_CA_BUNDLE"] = str(self.dir / "missing.pem")
        self.assert_compiles(HTTPS, "missing.pem")
        self.assertEqual(nginx.requests(), [])

    def test_folders(self):
        self.assert_compiles(f"file://{self.dir}/unmounted", "cannot open the folder")
        url, blob = f"file://{self.www}", self.www / blob_name(ONE)
        os.chown(self.www, 1001, 1001)
        self.assertEqual(self.fetch(url, ONE), 1)
        self.www.chmod(0o1777)
        self.assert_compiles(url, "anyone can write")
        self.www.chmod(0o755)
        os.truncate(blob, 1 << 40)
        self.assert_compiles(url, "longer than")
        blob.unlink()
        os.mkfifo(blob)
        self.assert_compiles(url, "regular file|pipe|FIFO")
