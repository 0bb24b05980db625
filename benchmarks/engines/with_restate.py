"""A Restate service whose one handler takes ten durable steps. Its argument is the port."""

import asyncio
import sys

import restate
from hypercorn.asyncio import serve
from hypercorn.config import Config

chain = restate.Service("chain")


async def call_model(count: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return count + 1


@chain.handler()
async def run(context: restate.Context, seconds: float) -> int:
    count = 0
    for number in range(10):
        count = await context.run_typed(f"n{number}", call_model, count=count, seconds=seconds)
    return count


if __name__ == "__main__":
    # Restate sends every run down one HTTP/2 connection, which Hypercorn would cap and recycle.
    unbounded = ("h2_max_concurrent_streams", "keep_alive_max_requests", "keep_alive_timeout")
    settings = dict.fromkeys(unbounded, 10**9) | {"bind": f"127.0.0.1:{sys.argv[1]}"}
    asyncio.run(serve(restate.app([chain]), Config.from_mapping(settings)))
