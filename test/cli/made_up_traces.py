"""Traces of jobs that never ran, from a small model of NCCL's traffic. Times are in microseconds.

Usage: made_up_traces.py FOLDER ring|all-to-all RANKS
writes those of a job whose middle rank sends ten times more slowly than the others.
       made_up_traces.py FOLDER in-turn|side-by-side COMMUNICATORS
writes those of two ranks that use each communicator for a while, or all of them again and again.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

EPOCH = 1_798_218_000_000_000
SPEED = 12.5  # bytes per microsecond: 100 Mbit/s
SIZE = 62_500
LATENCY = 50
RECEIVES_AHEAD = 4


class Job:
    """With `acknowledged`, a send is done when it has arrived, as on RDMA, and not at once, as on TCP."""

    def __init__(self, ranks, acknowledged=False):
        self.hosts = [f"node{rank}" for rank in range(ranks)]
        self.devices = ["eth0"] * ranks
        self.acknowledged = acknowledged
        self.start = EPOCH
        self.run = 0
        self.skews = [0] * ranks
        self.drifts = [0] * ranks
        self.has_ranks = True
        self.header = {}  # further members
        self.shrinkage = defaultdict(lambda: 1)  # of each sender's messages
        self.others = defaultdict(list)  # each rank's further events
        self.messages = defaultdict(list)  # of each (sender, receiver, channel)

    def add(self, sender, receiver, sent, posted, arrived, size=SIZE, channel=0):
        done = arrived if self.acknowledged else sent + 20
        self.messages[sender, receiver, channel].append((sent, done, posted, arrived, size))

    def ring(self, speed=None, pause=None, rounds=8, steps=12, window=2, ranks=None, size=SIZE):
        """Each rank passes on what it got `window` steps ago. `speed(sender, round)` and `pause(rank, round)`
        may give a link's speed, and a rank's work before a round."""
        ranks = ranks or range(len(self.hosts))
        jitter = random.Random(1)
        now = dict.fromkeys(ranks, 0)
        free = dict.fromkeys(ranks, 0)
        for number in range(rounds):
            for rank in ranks:
                now[rank] += jitter.uniform(500, 1500) + (pause(rank, number) if pause else 0)
            arrivals = {rank: [] for rank in ranks}
            for step in range(steps):
                for sender, receiver in zip(ranks, [*ranks[1:], ranks[0]]):
                    sent = arrivals[sender][step - window] + 30 if step >= window else now[sender]
                    posted = (
                        arrivals[receiver][step - RECEIVES_AHEAD] if step >= RECEIVES_AHEAD else now[receiver]
                    )
                    begin = max(free[sender], sent, posted if self.acknowledged else 0)
                    free[sender] = begin + size / (speed(sender, number) if speed else SPEED)
                    arrivals[receiver].append(
                        max(free[sender] + LATENCY * jitter.uniform(1, 1.2), posted + 5)
                    )
                    self.add(sender, receiver, sent, posted, arrivals[receiver][-1], size)
            now = {rank: max(arrivals[rank][-1], arrivals[rank][-window] + 100) for rank in ranks}
        return self

    def stream(self, sender, receiver, each, count=16, begin=0, size=SIZE, queued=True):
        """A message arrives every `each`. They are all posted at the start, or else one at a time."""
        for i in range(count):
            posted = begin + (0 if queued else i * each)
            self.add(sender, receiver, posted, posted, begin + (i + 1) * each, size)
        return self

    def all_to_all(self, slowdown=lambda sender, receiver: 1, count=8):
        ranks = range(len(self.hosts))
        for sender in ranks:
            for receiver in ranks:
                if sender != receiver:
                    each = SIZE / SPEED * (len(ranks) - 1) * slowdown(sender, receiver)
                    self.stream(sender, receiver, each, count)
        return self

    def round_trips(self, channels, size=SIZE):
        """One between ranks 0 and 1 on each of these channels, one after another."""
        for turn, channel in enumerate(channels):
            for sender in [0, 1]:
                sent = 200 * turn + 100 * sender
                self.add(sender, 1 - sender, sent, 200 * turn, sent + LATENCY, size, channel)
        return self

    def fault(self, rank, time, name, **arguments):
        event = {"ph": "i", "s": "p", "cat": "fault", "name": name, "pid": self.pid(rank), "tid": 0}
        self.others[rank].append({**event, "ts": self.clock(rank, time), "args": arguments})

    def sample(self, rank, time, name, peer=None, **arguments):
        if peer is not None:
            arguments.update(peer=f"{self.pid(peer):016x}", peerName=f"{self.hosts[peer]}:{self.pid(peer)}")
        event = {"ph": "i", "s": "t", "cat": "counters", "name": name, "pid": self.pid(rank), "tid": 0}
        self.others[rank].append({**event, "ts": self.clock(rank, time), "args": arguments})

    def pid(self, rank):
        return 1000 * (self.run + 1) + rank

    def clock(self, rank, time):
        return self.start + self.skews[rank] + time * (1 + self.drifts[rank])

    def lines(self, rank, tid, connection, sends):
        peer = connection[1] if sends else connection[0]
        direction = "send" if sends else "receive"
        peer_name = f"{self.hosts[peer]}:{self.pid(peer)}"
        name = f"send to {peer_name}" if sends else f"receive from {peer_name}"
        arguments = {
            "name": name,
            "connection": "{:06x}{:06x}{:04x}".format(*connection),
            "direction": direction,
            "peer": f"{self.pid(peer):016x}",
            "peerName": peer_name,
            "device": self.devices[rank],
        }
        yield json.dumps(
            {"ph": "M", "name": "thread_name", "pid": self.pid(rank), "tid": tid, "args": arguments}
        )
        common = f'"cat":"{direction}","name":{json.dumps(name)},"pid":{self.pid(rank)},"tid":{tid}'
        for group, (sent, done, posted, arrived, size) in enumerate(self.messages[connection]):
            begin, end = (self.clock(rank, time) for time in ((sent, done) if sends else (posted, arrived)))
            event = f'{common},"id":"{tid}.{group}.0"'
            sizes = f'"size":{size}' if sends else f'"size":{size},"capacity":{size}'
            if self.shrinkage[connection[0]] > 1:
                sizes += f',"wireSize":{size // self.shrinkage[connection[0]]}'
            yield f'{{"ph":"b",{event},"ts":{begin},"args":{{{sizes},"tag":0,"group":{group},"duration":{end - begin}}}}}'
            yield f'{{"ph":"e",{event},"ts":{end}}}'

    def write(self, folder):
        """Returns the files, in the order of the ranks."""
        ends = defaultdict(list)
        for connection in self.messages:
            ends[connection[0]].append((connection, True))
            ends[connection[1]].append((connection, False))
        files = []
        for rank, host in enumerate(self.hosts):
            header = {"format": "nccl-ucx-trace", "version": 1, "host": host, "pid": self.pid(rank)}
            header.update({"process": f"{self.pid(rank):016x}", **({"rank": rank} if self.has_ranks else {})})
            header.update(self.header)
            lines = [line for tid, end in enumerate(ends[rank], 1) for line in self.lines(rank, tid, *end)]
            lines += map(json.dumps, self.others[rank])
            files.append(Path(folder, f"trace.{self.pid(rank)}.json"))
            files[-1].write_text(
                json.dumps(header)[:-1] + ',"traceEvents":[\n' + ",\n".join(lines) + "\n]}\n"
            )
        return files


def slow_from(*senders):
    return lambda sender, _: SPEED / 10 if sender in senders else SPEED


if __name__ == "__main__":
    folder, pattern, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
    if pattern == "ring":
        Job(size).ring(slow_from(size // 2), rounds=8, steps=128).write(folder)
    elif pattern == "in-turn":
        Job(2).round_trips([channel for channel in range(size) for _ in range(16)], 1 << 18).write(folder)
    elif pattern == "side-by-side":
        Job(2).round_trips([*range(size)] * 16, 4096).write(folder)
    else:
        Job(size).all_to_all(lambda sender, _: 10 if sender == size // 2 else 1, count=2).write(folder)
