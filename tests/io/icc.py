"""ICC profiles made from their definitions, and the sRGB values that they stand for."""

import itertools
import struct

import numpy as np

# Linear RGB to XYZ, adapted to D50.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
WIDE = np.array([[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]])
D50 = 0.9642, 1.0, 0.8249


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def profile(kind, space, connection, tags):
    tags = tags | {b"wtpt": b"XYZ \0\0\0\0" + fixed(*D50)}
    table, body, start = b"", b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    head = struct.pack(">I4xI", start + len(body), 0x02100000) + kind + space + connection
    head = (head + bytes(12) + b"acsp").ljust(68, b"\0") + fixed(*D50)
    return head.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def curve(gamma):
    return b"curv\0\0\0\0" + struct.pack(">IH", 1, round(gamma * 256))


def rgb(gamma):
    columns = zip((b"rXYZ", b"gXYZ", b"bXYZ"), WIDE.T, strict=True)
    tags = {name: b"XYZ \0\0\0\0" + fixed(*column) for name, column in columns}
    curves = dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve(gamma))
    return profile(b"mntr", b"RGB ", b"XYZ ", tags | curves)


def grey(gamma):
    return profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve(gamma)})


def cmyk():
    """Of a press that prints only its black ink, so that L* is 100 (1 - K)."""
    corners = itertools.product((0, 1), repeat=4)
    grid = b"".join(struct.pack(">3H", 0xFF00 * (1 - k), 0x8000, 0x8000) for *_, k in corners)
    ramp = b"\0\0\xff\xff"
    head = b"mft2\0\0\0\0\4\3\2\0" + fixed(*np.eye(3).ravel()) + b"\0\2\0\2"
    return profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": head + ramp * 4 + grid + ramp * 3})


def encoded(linear):
    linear = linear.clip(0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def shown(shades, gamma):
    """What values in [0, 1] stand for under `rgb` or, if they have no channel axis, `grey`."""
    linear = shades**gamma
    return encoded(linear @ (np.linalg.inv(SRGB) @ WIDE).T if shades.ndim == 3 else linear)


def printed(black):
    lightness = 100 * (1 - black)
    return encoded(np.where(lightness > 8, ((lightness + 16) / 116) ** 3, lightness / 903.3))
