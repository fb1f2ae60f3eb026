"""Bytes, compressed and stored once however many outputs hold them.

Most outputs are too small to compress well alone, so blobs share packs of about `PACK_BYTES`.
"""

import base64
import hashlib
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable

from jev_prune.errors import StoreError
from jev_prune.store.database import Transaction

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACK_BYTES = 32_768
_CACHE_BYTES = 4_000_000


def compress(data: bytes | bytearray) -> bytes:
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


def decompress(data: bytes) -> bytes:
    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise StoreError(f"the archive is damaged: {error}") from error


def digest(data: bytes, secret: bytes = b"") -> str:
    hashed = hashlib.sha256(secret)
    hashed.update(data)
    return base64.b64encode(hashed.digest()[:18]).decode()


def put(tx: Transaction, secret: bytes, contents: Collection[bytes]) -> dict[bytes, int]:
    """The blob that holds each of these, stored now if there was none."""
    if not contents:
        return {}
    wanted = {digest(data, secret): data for data in contents}
    found = dict(tx.run("SELECT digest, n FROM blobs WHERE digest = ANY(?)", list(wanted)))
    new = [key for key in wanted if key not in found]
    rows = []
    for keys in _packed(new, wanted):
        data = compress(b"".join(wanted[key] for key in keys))
        pack, start = tx.insert("INSERT INTO packs (data) VALUES (?)", data), 0
        for key in keys:
            rows.append((key, pack, start, len(wanted[key])))
            start += len(wanted[key])
    tx.run_many("INSERT INTO blobs (digest, pack, start, size) VALUES (?, ?, ?, ?)", rows)
    packs = list({pack for _, pack, _, _ in rows})
    found.update(tx.run("SELECT digest, n FROM blobs WHERE pack = ANY(?)", packs))
    return {data: found[key] for key, data in wanted.items()}


def _packed(keys: list[str], contents: dict[str, bytes]) -> list[list[str]]:
    """A large blob stands alone, so that reading a small one never unpacks it."""
    packs: list[list[str]] = []
    room = 0
    for key in keys:
        size = len(contents[key])
        if not packs or size > room:
            packs.append([])
            room = PACK_BYTES
        packs[-1].append(key)
        room -= size
    return packs


class Reader:
    """Reads blobs within one transaction, keeping the packs that it opened last."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._packs: dict[int, bytes] = {}
        self._held = 0

    def read(self, pack: int, start: int, size: int) -> bytes:
        return self.whole(pack)[start : start + size]

    def whole(self, pack: int) -> bytes:
        if pack not in self._packs:
            if self._held > _CACHE_BYTES:
                self._packs, self._held = {}, 0
            rows = self._tx.run("SELECT data FROM packs WHERE n = ?", pack)
            if not rows:
                raise StoreError("the archive is damaged: an output's text is missing")
            self._packs[pack] = decompress(rows[0][0])
            self._held += len(self._packs[pack])
        return self._packs[pack]


def erase_unused(tx: Transaction, candidates: Iterable[int]) -> None:
    """Where a pack has other blobs, these become zeros in it, so that the others need not move."""
    rows = tx.run(
        "SELECT n, pack, start, size FROM blobs WHERE n = ANY(?)"
        " AND NOT EXISTS (SELECT 1 FROM outputs WHERE text_blob = blobs.n)"
        " AND NOT EXISTS (SELECT 1 FROM outputs WHERE attachments_blob = blobs.n)",
        list(candidates),
    )
    if not rows:
        return
    by_pack: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for _, pack, start, size in rows:
        by_pack[pack].append((start, size))
    tx.run("DELETE FROM blobs WHERE n = ANY(?)", [row[0] for row in rows])
    shared = tx.run("SELECT DISTINCT pack FROM blobs WHERE pack = ANY(?)", list(by_pack))
    for (pack,) in shared:
        data = bytearray(Reader(tx).whole(pack))
        for start, size in by_pack.pop(pack):
            data[start : start + size] = bytes(size)
        tx.run("UPDATE packs SET data = ? WHERE n = ?", compress(data), pack)
    tx.run("DELETE FROM packs WHERE n = ANY(?)", list(by_pack))
