"""A DBOS workflow of ten steps behind one route. Its arguments are the port and the database."""

import asyncio
import sys

import uvicorn
from dbos import DBOS
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


@DBOS.step()
async def call_model(count: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return count + 1


@DBOS.workflow()
async def chain(seconds: float) -> int:
    count = 0
    for _ in range(10):
        count = await call_model(count, seconds)
    return count


async def run(request):
    return JSONResponse(await chain(await request.json()))


if __name__ == "__main__":
    DBOS(config={"name": "chain", "system_database_url": sys.argv[2], "log_level": "ERROR"})
    DBOS.launch()
    app = Starlette(routes=[Route("/chain/run", run, methods=["POST"])])
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
