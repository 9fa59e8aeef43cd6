"""The frames that Overnight and the guest exchange: a kind, a number and a payload."""

import struct

HEADER = struct.Struct(">cII")
MAX_FILE_BYTES = 128 << 20
CHUNK_BYTES = 256 << 10
PROXY_PORT = 31280

# An answer has the number of its request. A request's payload is a name and two fields, separated by NUL.
REQUEST, CANCEL, ANSWER, ERROR = b"?", b"!", b"=", b"E"
# For these the number names a connection to the proxy. Each DATA waits for an ACK; an empty one is the end.
OPEN, DATA, ACK = b"O", b"D", b"A"


def frame(kind: bytes, number: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload
