"""A refusal that a user of the editor can meet follows `Accept-Language`."""

import pytest

from tests.server.automations.host import save

pytestmark = pytest.mark.parametrize("server", ["one_process"], indirect=True)


def test_a_refusal_with_no_problems_is_worded_in_russian(client):
    save(client)
    refused = [
        ({"on": {"cron": "*/30 * * * * *"}}, 403, "раз в 30 с, а тариф разрешает не чаще"),
        ({"on": {"cron": "0 9 30 2 *"}}, 400, "такой даты не бывает (поле on.cron)"),
        ({"on": {"event": "a", "when": "data.a >"}}, 400, "выражение оборвалось"),
        ({"on": {"event": "a", "when": "vars.a"}}, 400, "неизвестное имя «vars»"),
        ({"on": {"event": "a"}, "pipeline": "missing"}, 404, "такого графа нет"),
    ]
    for body, status, words in refused:
        request = {"json": {"pipeline": "job", **body}, "headers": {"Accept-Language": "ru-RU"}}
        assert words in client.ok("PUT", "/api/triggers/it", status, **request)["error"]
