"""Two workers, top-ups, changes of price and kills, all at once."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, each, spend
from tests.server.test_money import give

KILLS = int(os.environ.get("STAGEFLOW_PROOF_KILLS", 2))
PRICES = ("0.01", "0.003333333333333333", "0.07", "0.000000000000000011")


def test_credit_less_the_ledger_is_the_balance(tmp_path, database_url):
    with Deployment(tmp_path, database_url, liveness__SILENCE_SECONDS=2) as server:
        workers, operator = server.split(), server.operator()
        client = server.client(prepaid=True, prices={"tokens": "0.01"})
        tenant, done, luck = client.tenant, threading.Event(), random.Random(0)
        given, balances, followed, cursor = [], [], [], [""]

        def run():
            paid = spend(reserve=luck.choice([9, 20.5]), charge=luck.choice([7, 0.1]), seconds=0.05)
            graph = luck.choice([chain(paid, paid, paid), each("[1, 2, 3]", paid)])
            client.post("/api/run", json={"pipeline": graph, "wait": 0.5})

        def top_up():
            amount = luck.choice(["0.7", "0.333333333333333333"] * 4 + ["-0.000000000000000001"])
            is_low = not balances or balances[-1] < 1  # so that runs compete for the last of it
            if is_low and give(operator, tenant, amount).status_code == 200:
                given.append(Fraction(amount))
            time.sleep(0.15)

        def change_prices():
            prices = {"tokens": luck.choice(PRICES), "steps": luck.choice(["0", *PRICES[1::2]])}
            change = {"overrides": {"prepaid": True, "prices": prices}}
            operator.ok("PUT", f"/api/admin/tenants/{tenant}", json=change)
            time.sleep(0.4)

        def watch():
            balances.append(Decimal(client.ok("GET", "/api/usage")["credit"]["balance"]))
            query = {"cursor": cursor[-1], "limit": 20}
            page = operator.ok("GET", "/api/admin/ledger", params=query)
            followed.extend(page["rows"])
            cursor.append(page["next"])
            time.sleep(0.02)
            return not page["rows"]

        def repeat(action):
            while not done.is_set():
                action()

        def kill_one_at_work():
            trace = server.folder / "trace"
            trace.touch()
            seen = trace.stat().st_size

            def busy():
                lines = trace.read_text()[seen:]
                return [w for w in workers if lines.count(f'"start", {w.child.pid}]') > 12]

            worker = eventually(busy)[0]
            worker.kill()
            workers[workers.index(worker)] = server.launch("worker").ready()

        with ThreadPoolExecutor(8) as threads:
            actions = [run] * 5 + [top_up, change_prices, watch]
            going = [threads.submit(repeat, action) for action in actions]
            try:
                for _ in range(KILLS):
                    kill_one_at_work()
            finally:
                done.set()
            [each.result() for each in going]
        eventually(server.is_at_rest)
        eventually(watch)

        stored = server.rows(
            "SELECT id, run_id, amount, price, cost FROM stageflow_ledger ORDER BY id"
        )
        assert [row["id"] for row in followed] == [row.id for row in stored]
        priced = [row for row in stored if row.cost]
        assert all(Fraction(r.cost) == Fraction(str(r.amount)) * Fraction(r.price) for r in priced)
        spent = sum(Fraction(row.cost) for row in priced)
        assert min(balances) >= 0
        assert Fraction(balances[-1]) == sum(given) - spent
        assert Fraction(client.ok("GET", "/api/usage")["total"]) == spent
        runs, page = [], {"next": None}
        while not runs or page["next"]:
            query = {"limit": 200} | ({"cursor": page["next"]} if page["next"] else {})
            runs += (page := client.ok("GET", "/api/runs", params=query))["runs"]
        for each_run in runs:
            billed = sum(Fraction(row.cost) for row in priced if row.run_id == each_run["id"])
            assert Fraction(each_run["cost"]) == billed, each_run
        outcomes = [each_run["outcome"] for each_run in runs]
        print(f"{len(stored)} rows, {len(given)} top-ups, lowest balance {min(balances[9:])}")
        print({outcome: outcomes.count(outcome) for outcome in outcomes})
        assert set(outcomes) <= {"completed", "budget_exceeded"}
