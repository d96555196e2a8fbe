"""The work itself, which the workers import."""


def numbered(index):
    return index.to_bytes(8, "little").ljust(64, b"x")


def echo(payload):
    return payload


def spin(payload, rounds):
    """A fixed amount of computing, so that time which the grid takes from it shows."""
    x = 1
    for _ in range(rounds):
        x = (x * 75 + 74) % 65537
    return payload, x


def checksum(array):
    return int(array.sum())


class Holder:
    """An actor, with counters and its own copy of some common data."""

    def __init__(self):
        self.counters, self.data = {}, None

    def add(self, key):
        self.counters[key] = self.counters.get(key, 0) + 1
        return self.counters[key]

    def hold(self, array):
        self.data = memoryview(array.copy()).cast("B")

    def patch(self, update):
        self.data[: len(update)] = update

    def head(self):
        return bytes(self.data[:64])
