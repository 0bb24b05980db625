"""The few things that the public API cannot show. Nothing else here reads the engine's insides."""


def leftovers(session):
    """Whatever an ended run still holds."""
    run = session._run
    held = {
        "reservations": [a for a in run.usage.budget.accounts.values() if a.held],
        "slots": run.usage.budget.running,
        "queued holds": sum(
            not turn.done() for q in run.usage.budget.queues.values() for _, turn in q
        ),
        "roads on the clock": run.usage.clock.working,
        "live bytes": run.usage.memory and run.usage.memory.live,
    }
    return {name: amount for name, amount in held.items() if amount}


def has_let_go(session):
    """Whether the run has settled every stage, which it does to the stubborn ones as it ends."""
    return session._run.ending is not None and not session._run.in_flight


def tracked_size(debugger):
    """The running total of bytes for the frame that the debugger shows, if one is kept."""
    frame = debugger._frame
    return (
        None
        if frame.memory is None or debugger.waiting
        else max(frame.base + frame.pin.size, len("{}"))
    )
