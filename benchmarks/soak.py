"""Mixed requests, a fifth of whose clients leave early, while slots and memory are watched.

Run `make soak`. The server is `diglot serve` on the official vLLM wheel, with arithmetic in place
of a model. The exit status is 1 if a request fails, a slot stays taken or memory grows by a tenth.
"""

import argparse
import asyncio
import random
import sys
import time
from collections import Counter

import aiohttp
import grpc
import psutil
import uvloop

from diglot.schemas.grpc import completion_pb2 as pb
from tests.support.grpc import COMPLETE, COMPLETE_STREAM
from tests.support.scripted import SMOL
from tests.support.server import served, wait_until
from tests.support.vllm import WEIGHTLESS_ARGS, weightless_environment
from tests.support.watching import samples_of

ROUNDS = 10
"""Memory is read after each. The first is the warm-up."""
CLIENTS = 100
ALLOWED_GROWTH = 0.10
EXTRAS = [{}, {}, {"logprobs": 3}, {"stop": ["the"]}, {"temperature": 0.7}, {"truncate": 4}]
# So long that a client who leaves always leaves a running sequence.
ENDLESS = {"max_new_tokens": 4000}
PATIENCE = 0.25


class Load:
    def __init__(self, session, channel):
        self.outcomes = Counter()
        self._session = session
        self._channel = channel
        self._random = random.Random(0)

    async def run(self, count):
        numbers = iter(range(count))

        async def client():
            for _ in numbers:
                self.outcomes[await self._one()] += 1

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def _one(self):
        draw = self._random
        prompt = f"Request {draw.random()}:" + " word" * draw.randrange(50)
        leaves, stream = draw.random() < 0.2, draw.random() < 0.5
        is_bad = not leaves and draw.random() < 0.05
        fields = {"max_new_tokens": draw.randint(1, 8)} | draw.choice(EXTRAS)
        fields = ENDLESS if leaves else (fields | {"top_p": 2} if is_bad else fields)
        send = draw.choice([self._hf, self._completion, self._chat, self._grpc])
        try:
            async with asyncio.timeout(draw.uniform(0, PATIENCE) if leaves else 120):
                outcome = await send(prompt, fields, stream)
        except TimeoutError:
            outcome = "left"
        expected = "left" if leaves else "refused" if is_bad else "answered"
        return outcome if outcome == expected else f"UNEXPECTED {outcome}"

    def _hf(self, prompt, fields, stream):
        return self._post("/", {"inputs": prompt, "parameters": fields, "stream": stream})

    def _completion(self, prompt, fields, stream):
        return self._post("/v1/completions", {"prompt": prompt, "n": 2, "stream": stream, **fields})

    def _chat(self, prompt, fields, stream):
        messages = [{"role": "user", "content": prompt}]
        return self._post(
            "/v1/chat/completions", {"messages": messages, "stream": stream, **fields}
        )

    async def _post(self, path, body):
        async with self._session.post(path, json=body) as response:
            has_error = b'"error_type"' in await response.read()
        if response.status in (400, 422):
            return "refused"
        return f"error after {response.status}" if has_error else "answered"

    async def _grpc(self, prompt, fields, stream):
        request = pb.CompletionRequest(prompt=prompt, **fields).SerializeToString()
        try:
            if stream:
                async for _ in self._channel.unary_stream(COMPLETE_STREAM)(request):
                    pass
            else:
                await self._channel.unary_unary(COMPLETE)(request)
        except grpc.RpcError as error:
            is_refusal = error.code() == grpc.StatusCode.INVALID_ARGUMENT
            return "refused" if is_refusal else error.code().name
        return "answered"


async def soak(server, requests):
    """The outcomes, and after each round the resident MB of the gateway and of its children."""
    gateway, memory = psutil.Process(server.process.pid), []
    async with (
        aiohttp.ClientSession(server.url) as session,
        grpc.aio.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        load, start = Load(session, channel), time.monotonic()
        for _ in range(ROUNDS):
            await load.run(requests // ROUNDS)
            own, engine = resident([gateway]), resident(gateway.children(recursive=True))
            memory.append((own, engine))
            print(
                f"{load.outcomes.total():7} requests {time.monotonic() - start:4.0f} s  "
                f"gateway {own:.1f} MB  engine {engine:.1f} MB  open files {gateway.num_fds()}",
                flush=True,
            )
    return load.outcomes, memory


def resident(processes):
    return sum(process.memory_info().rss for process in processes) / 1e6


def still_running(server):
    """Slots taken in the gateway, and sequences that vLLM runs or queues."""
    names = ("diglot_sequences_in_flight", "vllm:num_requests_running", "vllm:num_requests_waiting")
    samples = samples_of(server.http.get("/metrics").text)
    return sum(value for name, value in samples.items() if name.partition("{")[0] in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    requests = parser.parse_args().requests
    arguments = (SMOL, "--engine=vllm", "--grpc-port=0", "--", *WEIGHTLESS_ARGS)
    with served(*arguments, env=weightless_environment(step_ms=20)) as server:
        outcomes, memory = uvloop.run(soak(server, requests))
        print(dict(outcomes))
        wait_until(lambda: still_running(server) == 0)
        tracebacks = server.log().partition("is ready at")[2].count("Traceback")
    growth = [max(column) / column[0] - 1 for column in zip(*memory, strict=True)]
    print(f"No slot is taken. Tracebacks in the log: {tracebacks}")
    print("Most growth after the warm-up: gateway {:.1%}, engine {:.1%}".format(*growth))
    has_failures = tracebacks or any(name.startswith("UNEXPECTED") for name in outcomes)
    return int(bool(has_failures or max(growth) > ALLOWED_GROWTH))


if __name__ == "__main__":
    sys.exit(main())
