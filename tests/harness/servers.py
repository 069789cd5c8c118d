"""nginx, and servers that misbehave, in a network that has nothing but them."""

import ctypes
import fcntl
import http.client
import os
import socket
import socketserver
import struct
import subprocess
import threading
from collections import namedtuple
from functools import cache
from pathlib import Path

from .command import HANG_SECONDS
from .inputs import scratch
from .loaded import key_text
from .targets import wait_until

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
HTTP, HTTPS = "http://127.0.0.1:8080", "https://127.0.0.1:8443"

NGINX_CONFIG = """
daemon off;
master_process off;
user root;
pid nginx.pid;
events {{}}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    log_format plain '$request_uri $status $connection';
    access_log access.log plain;
    server {{
        listen 127.0.0.1:8080;
        listen 127.0.0.1:8443 ssl;
        ssl_certificate {pem};
        ssl_certificate_key {pem};
        root {root};
        location = /mark {{ access_log off; return 204; }}
        {more}
    }}
}}
"""

Request = namedtuple("Request", "path status connection")


@cache
def leave_network():
    """Do what `unshare -n` does, for this process, and bring up the loopback device."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))


@cache
def certificate(address="127.0.0.1"):
    """A file with a key and its self-signed certificate."""
    pem = Path(scratch.name, f"{address}.pem")
    pem.write_bytes(subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-keyout", "-", "-subj", f"/CN={address}", "-addext",
         f"subjectAltName=IP:{address}"], check=True, capture_output=True).stdout)
    return pem


def blob_name(elf):
    return f"{key_text(elf)}.deltac"


class Nginx:
    """Serves the test's folder `www` at HTTP and HTTPS. `more` goes into its server block."""

    def __init__(self, test, more="", pem=None):
        home = test.dir / "nginx"
        config = NGINX_CONFIG.format(pem=pem or certificate(), root=test.dir / "www", more=more)
        self.process = subprocess.Popen(["/usr/sbin/nginx", "-p", home, "-e", "error.log", "-c",
                                         test.write(home / "nginx.conf", config.encode())])
        test.addCleanup(self.stop)
        wait_until(lambda: self.process.poll() is not None or self.answers())
        test.assertIsNone(self.process.returncode, (home / "error.log").read_text())
        self.log = (home / "access.log").open()
        test.addCleanup(self.log.close)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @staticmethod
    def answers():
        client = http.client.HTTPConnection(HTTP.removeprefix("http://"))
        try:
            client.request("GET", "/mark")
            return client.getresponse().status == 204
        except ConnectionRefusedError:
            return False
        finally:
            client.close()

    def requests(self):
        """Those since the last call. It has one thread, so it logs them before it answers again."""
        self.answers()
        return [Request(path, int(status), int(connection))
                for path, status, connection in map(str.split, self.log)]

    def statuses(self):
        return {request.path: request.status for request in self.requests()}


def response(body=b"", status=200, *headers, length=None):
    head = [f"HTTP/1.1 {status} X", f"Content-Length: {length or len(body)}", "Connection: close"]
    return "\r\n".join([*head, *headers, "", ""]).encode() + body


class Mock(socketserver.ThreadingTCPServer):
    """Sends for each request the pieces that `self.script(self, name)` yields, and hangs up."""

    request_queue_size = 64

    def __init__(self, test, script):
        super().__init__(("127.0.0.1", 0), None)
        self.script, self.names, self.heads, self.released = script, [], [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        test.addCleanup(self.stop)

    def stop(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def hold(self, seconds=HANG_SECONDS):
        """For a script: waits, but no longer than until `released` is set."""
        return self.released.wait(seconds)

    def finish_request(self, connection, _):
        try:
            with connection.makefile("rb") as lines:
                head = b"".join(iter(lambda: lines.readline().lstrip(b"\r\n"), b"")).decode()
            if not head:
                return
            self.heads.append(head)
            self.names.append(name := os.path.basename(head.split()[1]))
            for piece in self.script(self, name):
                connection.sendall(piece)
        except ConnectionError:
            pass


class WithServers:
    """For a KernelTest. Timeouts are long unless a test shortens them."""

    def setUp(self):
        super().setUp()
        leave_network()
        self.www = self.dir / "www"
        self.env["DELTAC_TIMEOUT"] = str(HANG_SECONDS)

    def publish(self, *elves, folder="", options=()):
        self.deltac("build", "--store", self.www / folder, *options, *elves)

    def published(self, elf, folder=""):
        return (self.www / folder / blob_name(elf)).read_bytes()

    def faithful(self, _, name):
        """The script of a server that works."""
        path = self.www / name
        yield response(path.read_bytes()) if path.exists() else response(status=404)

    def dead_url(self):
        """Its port is taken, and refuses connections."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{holder.getsockname()[1]}"
