"""Computes the parts of cache keys."""

from _blake2 import blake2b  # hashlib would load OpenSSL, which costs every compile 5 ms


def digest(data: bytes | memoryview) -> str:
    return blake2b(data, digest_size=20).hexdigest()


def key_of(*parts: object) -> str:
    """A key for plain values: strings, numbers, and lists or tuples of them."""
    return digest(ascii(parts).encode())
