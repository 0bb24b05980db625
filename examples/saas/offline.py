"""Starts Leadbook on this machine, with stand-ins for the CRM and the model."""

import argparse
import os
import secrets
import socket
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import stand_ins
import uvicorn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8766, help="0 takes a free one")
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("data"))
    options = parser.parse_args()

    options.data.mkdir(mode=0o700, exist_ok=True)
    if not (key_file := options.data / "secret.key").exists():
        key_file.write_text(secrets.token_hex(32))
    listener = socket.create_server(("127.0.0.1", options.port))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(
        LEADBOOK_URL=url,
        LEADBOOK_DATA=str(options.data.resolve()),
        LEADBOOK_NOTICE_KEY=f"whsec_{b64encode(secrets.token_bytes()).decode()}",
        STAGEFLOW_SECRET_KEY=key_file.read_text(),
        CRM_URL=f"{url}/stand-ins/crm",
        MODEL_URL=f"{url}/stand-ins/model",
    )
    from product import app  # it reads the environment

    app.mount("/stand-ins", stand_ins.app)
    print(f"Leadbook is at {url} (its CRM and its model are stand-ins)", flush=True)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
