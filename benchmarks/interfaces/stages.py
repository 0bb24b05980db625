"""The host's stages in `project`, written as functions."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from stageflow import StageContext, stage


class Line(BaseModel):
    sku: str
    cents: Annotated[int, Field(ge=0)]
    note: str


class Checked(BaseModel):
    lines: list[Line]
    cents: int


@stage
async def check_lines(lines: list[Line]) -> Checked:
    """Add up an order."""
    return Checked(lines=lines, cents=sum(line.cents for line in lines))


@stage(reserve={"pages": 3})
async def print_label(ctx: StageContext, sku: str, jams_once: bool = False) -> str:
    """Print a parcel's label."""
    if jams_once and not (cleared := Path(__file__).with_name(f"{ctx.session.id}.jam")).exists():
        cleared.touch()
        raise OSError("the printer jammed")
    ctx.charge(pages=2)
    return f"label for {sku}"


@stage(secrets=["SHOP_KEY"])
def sign(ctx: StageContext, sku: str) -> str:
    """Sign with the tenant's key, in a thread."""
    return f"{sku}:{len(ctx.secret('SHOP_KEY'))}"
