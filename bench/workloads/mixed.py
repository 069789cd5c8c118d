"""numpy, threads and asyncio at once. Its ten hottest functions lie well apart from the rest."""

import asyncio
import hashlib
import importlib
import json
import re
import sys
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

numpy = importlib.import_module("numpy")
MATRIX = numpy.random.default_rng(1).random((300, 300))
RECORDS = [{"id": i, "name": f"item {i * 7919 % 1000}"} for i in range(2000)]
TEXT = json.dumps(RECORDS)


def multiply() -> None:
    for _ in range(8):
        MATRIX @ MATRIX


def waves() -> None:
    for _ in range(8):
        numpy.sin(MATRIX * 100)


def compress() -> None:
    for _ in range(3):
        zlib.compress(TEXT.encode(), 9)


def digest() -> None:
    hashlib.sha512(TEXT.encode() * 60).digest()


def dedupe() -> None:
    seen: list[object] = []
    for record in RECORDS:
        if record["name"] not in seen:
            seen.append(record["name"])


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def primes(limit: int) -> Iterator[int]:
    for candidate in range(2, limit):
        for divisor in range(2, candidate):
            if candidate % divisor == 0:
                break
        else:
            yield candidate


async def tokenize() -> None:
    pattern = re.compile(r"\w+")
    for _ in range(4):
        pattern.findall(TEXT)
        await asyncio.sleep(0)


async def checksum() -> int:
    total = 0
    for byte in TEXT.encode() * 2:
        total = (total * 31 + byte) % 65521
    return total


async def serve(seconds: float) -> None:
    loop, end = asyncio.get_running_loop(), time.monotonic() + seconds
    with ThreadPoolExecutor(4) as pool:
        while time.monotonic() < end:
            for job in multiply, waves, compress, digest, dedupe:
                await loop.run_in_executor(pool, job)
            await asyncio.gather(tokenize(), checksum())
            fibonacci(24)
            sum(primes(2000))
            for _ in range(5):
                json.loads(TEXT)


asyncio.run(serve(float(sys.argv[1])))
