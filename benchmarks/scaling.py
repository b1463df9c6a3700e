"""How the gateway's cost grows with a request, and how long a large one holds up a stream.

Run `python -m benchmarks.scaling`. The engine is scripted, so all of the cost is the gateway's.
"""

import gc
import json
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from diglot.adapters.engines import grammar
from tests.support.scripted import SMOL_VOCAB_SIZE, ScriptedEngine
from tests.support.server import scripted_server

SENTENCE = "The sky over the harbour was a pale blue. "  # Ten tokens.
TURN = [{"role": "user", "content": SENTENCE * 5}, {"role": "assistant", "content": SENTENCE * 5}]
USUAL = {"prompt": SENTENCE * 100, "max_tokens": 500, "stop": ["never said"], "seed": 1}
GROWING = {
    "prompt of 4,000 tokens": lambda k: {"prompt": SENTENCE * 400 * k, "max_tokens": 1},
    "scored prompt of 1,000 tokens": lambda k: (
        {"prompt": SENTENCE * 100 * k, "max_tokens": 0, "echo": True, "logprobs": 5}
    ),
    "chat of 40 messages": lambda k: {"messages": TURN * 20 * k, "max_tokens": 1},
    "output of 500 tokens": lambda k: USUAL | {"max_tokens": 500 * k, "logprobs": 5},
    "stream of 500 tokens": lambda k: USUAL | {"max_tokens": 500 * k, "stream": True},
    "batch of 8 prompts": lambda k: USUAL | {"prompt": [USUAL["prompt"]] * 8 * k},
}
SCHEMA = {"properties": {f"field_{k}": {"type": "string"} for k in range(1000)}}
LARGE = {
    "nothing": {"prompt": "Hi"},
    "prompt of 100,000 tokens": {"prompt": SENTENCE * 10_000},
    "prompt of 8 MB": {"prompt": SENTENCE * 190_000, "truncate": 1000},
    "prompt of 100,000 ids": {"prompt": [1000] * 100_000},
    "scored prompt of 20,000 tokens": {"prompt": SENTENCE * 2000, "echo": True, "logprobs": 5},
    "bias for every token": {"prompt": "Hi", "logit_bias": [0.5] * SMOL_VOCAB_SIZE},
    "schema of 1,000 properties": {"prompt": "Hi", "grammar": {"type": "json", "value": SCHEMA}},
}


def post(server, content):
    server.http.post("/", content=content).raise_for_status()


def cost(server, body):
    """Milliseconds of CPU time, the least of five, and the peak of Python's memory in MB."""
    content, times = json.dumps(body), []
    for _ in range(5):
        start = time.process_time()
        post(server, content)
        times.append(time.process_time() - start)
    tracemalloc.start()
    post(server, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times) * 1000, peak / 1e6


def longest_gap(server, body):
    """How long the request takes, and the longest wait of a stream beside it, in ms."""
    content = json.dumps(body)
    witness = {"prompt": "Hi", "max_tokens": 100_000, "stream": True}
    with server.http.stream("POST", "/", json=witness) as stream, ThreadPoolExecutor(1) as pool:
        times = [time.monotonic()]
        large = pool.submit(post, server, content)
        for _ in stream.iter_raw():
            times.append(time.monotonic())
            if large.done():
                break
        large.result()
    return (times[-1] - times[0]) * 1000, max(b - a for a, b in pairwise(times)) * 1000


def main():
    engine = ScriptedEngine(context_length=131_072, max_sequences=1024)
    engine.check_constraint = grammar.check_constraint
    with scripted_server(engine) as server:
        gc.freeze()  # As `diglot serve` does.
        for name, body_at in GROWING.items():
            (ms, mb), (ms_10, mb_10) = cost(server, body_at(1)), cost(server, body_at(10))
            print(f"{name:32} {ms:6.1f} ms {mb:5.1f} MB; x10: {ms_10:6.1f} ms {mb_10:5.1f} MB")
        engine.seconds_per_step = 0.005
        for name, body in LARGE.items():
            total, gap = longest_gap(server, body)
            print(f"{name:32} takes {total:5.0f} ms; longest gap beside it {gap:4.0f} ms")
    gc.unfreeze()


if __name__ == "__main__":
    main()
