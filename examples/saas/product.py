"""Leadbook, an invented product for sales teams. StageFlow is mounted at /flows."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import accounts
import flows
from fastapi import Depends, FastAPI, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates

app = FastAPI(lifespan=flows.app.lifespan, openapi_url=None)
app.mount("/flows", flows.app)
app.include_router(flows.routes)

pages = Jinja2Templates(Path(__file__).with_name("pages"))


def dollars(amount: str) -> str:
    """In cents at least, and never rounded."""
    whole, _, fraction = f"{Decimal(amount):,f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


pages.env.filters["dollars"] = dollars


def page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    return pages.TemplateResponse(request, f"{name}.html", values, status)


async def current_user(request: Request) -> accounts.User:
    if user := accounts.signed_in(request):
        return user
    raise HTTPException(303, headers={"Location": "/login"})


User = Annotated[accounts.User, Depends(current_user)]
Month = Annotated[str | None, Query(pattern=r"^20[0-9]{2}-(0[1-9]|1[0-2])$")]


@app.get("/login")
async def login_form(request: Request) -> Response:
    return page(request, "login")


@app.post("/login")
async def log_in(
    request: Request,
    email: Annotated[str, Form()],
    password: Annotated[str, Form()],
    is_new: Annotated[bool, Form()] = False,
) -> Response:
    user = (accounts.register if is_new else accounts.recognise)(email, password)
    if user is None:
        error = "That address has an account already." if is_new else "Wrong address or password."
        return page(request, "login", 400, error=error)
    await flows.sign_up(user.id)  # each time, which also mends a sign-up that was cut short
    response = RedirectResponse("/billing" if is_new else "/", 303)
    response.set_cookie(accounts.COOKIE, accounts.open_session(user), httponly=True)
    return response


@app.post("/logout")
async def log_out(request: Request) -> Response:
    accounts.close_session(request)
    return RedirectResponse("/login", 303)


@app.get("/")
async def automations(request: Request, user: User) -> Response:
    return page(request, "automations", user=user)


@app.get("/activity")
async def activity(request: Request, user: User) -> Response:
    return page(request, "activity", user=user, notices=accounts.notices(user))


@app.get("/billing")
async def billing(request: Request, user: User, month: Month = None) -> Response:
    usage = await flows.usage(user.id, month)
    return page(request, "billing", user=user, usage=usage, order=uuid4())


@app.post("/billing")
async def buy_credit(
    user: User, amount: Annotated[Literal["5", "25"], Form()], order: Annotated[UUID, Form()]
) -> Response:
    # A real product takes the payment here.
    await flows.add_credit(user.id, Decimal(amount), f"{order}-{amount}")
    return RedirectResponse("/billing", 303)
