"""Notifications, messages to a broker, metrics and health."""

import json

import pytest
from paho.mqtt import client as paho
from prometheus_client.parser import text_string_to_metric_families

from kiteprior.errors import ConfigError
from kiteprior.runs.prediction import predict
from tests.servers import HOST
from tests.service.rig import fleet, lines, stamp, table, wait_for


def notify(**settings):
    return {"shift": {"url_env": "SHIFT_URL", "group_wait": 0, **settings}}


def metric(rig, name, **labels):
    families = text_string_to_metric_families(rig.service.metrics().decode())
    samples = [each for family in families for each in family.samples if each.name == f"kiteprior_{name}"]
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def all_told(rig):
    wait_for(lambda: not metric(rig, "outbox"))


def test_a_leak_is_told_once_and_so_is_its_end(serve, inbox):
    rig, rows = serve(notify=notify()), table(80, leaks=range(40, 60))
    for part in (rows[:45], rows[45:55], rows[55:]):
        rig.send(part)
        all_told(rig)
    raised, cleared = inbox.messages
    assert (raised["title"], raised["type"]) == ("pumps north: law alarm raised", "failure")
    assert all(text in raised["message"] for text in ("balance", "Suspects: ", stamp(40)))
    assert (cleared["title"], cleared["type"]) == ("pumps north: law alarm cleared", "success")
    assert [text.split(": ")[1] for text in rig.said if "warning" not in text] == [
        "alarm 1 raised",
        "alarm 1 cleared",
    ]


def test_a_flood_is_one_message(serve, inbox):
    rig = serve(notify=notify())
    rig.send(fleet(*(table(14, f"site {number}", leaks=range(12, 14)) for number in range(25))))
    all_told(rig)
    assert [message["title"] for message in inbox.messages] == ["25 alarms: 25 active"]
    assert inbox.text.endswith("And 5 more.")


def test_a_receiver_hears_only_what_it_asked_for_and_nothing_shelved(serve, inbox):
    rig = serve(notify=notify(priority="high"))
    rows = fleet(table(60, leaks=range(20, 40)), table(60, "south", hot=range(20, 40)))
    rig.send(rows[:50])
    (leak,) = (alarm for alarm in rig.alarms("law") if alarm.asset == "north")
    rig.journal.shelve(leak.id, rig.journal.database.clock() + 3600)
    rig.send(rows[50:])
    all_told(rig)
    assert [alarm.is_active for alarm in rig.alarms("law")] == [False, False]
    assert [message["title"] for message in inbox.messages] == ["pumps north: law alarm raised"]


def test_a_message_outlasts_an_outage_and_a_restart(serve, inbox):
    inbox.is_up = False
    rig = serve(notify=notify())
    rig.send(table(30, leaks=range(20, 30)))
    (problem,) = wait_for(lambda: rig.service.health().problems)
    assert problem.startswith("notify.shift cannot be reached")
    assert metric(rig, "delivery_failures_total") and metric(rig, "outbox")
    assert "hunter2" not in problem + "".join(rig.said)
    for _ in range(2):
        inbox.is_up = True
        all_told(serve(notify=notify()))
    assert [message["title"] for message in inbox.messages] == ["pumps north: law alarm raised"]


def test_metrics_and_health_follow_the_plant(serve):
    rig = serve()
    assert (rig.service.health().problems, metric(rig, "monitor_up")) == (["pumps: no row has come yet"], 0)
    rig.send(fleet(table(30, leaks=range(20, 30)), table(30, "south")))
    assert rig.service.health().ok
    assert (metric(rig, "monitor_up"), metric(rig, "rows_total", monitor="pumps")) == (1, 60)
    assert (metric(rig, "assets", state="alarm"), metric(rig, "assets", state="ok")) == (1, 1)
    assert metric(rig, "alarms_active", kind="law", priority="high") == metric(rig, "alarms_active") == 1


def test_bad_lines_are_counted_and_reported_and_stop_nothing(serve):
    rig, rows = serve(), lines(table(30, leaks=range(20, 30)))
    rig.send([*rows[:10], "not a time,north,1,2,3,4", "x" * 5_000_000, *rows[10:]])
    assert (metric(rig, "skipped_total"), metric(rig, "rows_total")) == (2, 30)
    wait_for(
        lambda: [alarm for alarm in rig.alarms("service") if alarm.cause.startswith("2 messages skipped")]
    )
    assert len(rig.alarms("law")) == 1
    assert len([text for text in rig.said if "skipped" in text and len(text) < 500]) == 2


@pytest.fixture
def heard(mosquitto):
    """All that is published under `out`, also while this is not connected."""
    messages = []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "listener", clean_session=False)
    client.on_message = lambda _client, _data, message: messages.append((message.topic, message.payload))
    client.reconnect_delay_set(1, 1)
    client.connect(HOST, mosquitto.port)
    client.subscribe("out/#", qos=1)
    client.loop_start()
    wait_for(mosquitto.subscriptions)
    yield lambda prefix: [(topic, payload) for topic, payload in messages if topic.startswith(prefix)]
    client.disconnect()
    client.loop_stop()


def test_each_row_goes_to_the_broker_with_the_residuals_of_predict(serve, run, mosquitto, heard):
    rig, rows = (
        serve(mqtt={"url": mosquitto.url("out"), "residuals": True}),
        table(30, "P/1 \U0001fffe#2+", leaks=[25]),
    )
    wait_for(lambda: heard("out/status"))
    rig.send(rows)
    wait_for(lambda: len(heard("out/residuals")) == 30)
    topics, payloads = zip(*heard("out/residuals"), strict=True)
    assert set(topics) == {"out/residuals/pumps/P%2F1 %F0%9F%BF%BE%232%2B"}
    expected = predict(run, rows, details=True)
    for column in ("balance_residual", "alarm"):
        assert [json.loads(each)[column] for each in payloads] == pytest.approx(expected[column].tolist())
    serve()
    wait_for(lambda: [payload for _, payload in heard("out/status")] == [b"online", b"offline"])


def test_alarms_wait_for_a_broker_that_is_down_and_keep_their_order(serve, mosquitto, heard):
    rig = serve(mqtt={"url": mosquitto.url("out")})
    wait_for(lambda: heard("out/status"))
    mosquitto.stop()
    rig.send(table(60, leaks=range(20, 40)))
    rig.journal.acknowledge(1, "Ana")
    wait_for(lambda: "mqtt cannot be reached" in "".join(rig.service.health().problems))
    mosquitto.start()
    wait_for(lambda: len(heard("out/alarms/pumps")) >= 3 and rig.service.health().ok)
    messages = [json.loads(payload) for _, payload in heard("out/alarms/pumps")]
    assert [(each["id"], each["action"], each["state"], each["by"]) for each in messages] == [
        (1, "raised", "raised", ""),
        (1, "cleared", "cleared", ""),
        (1, "acknowledged", "closed", "Ana"),
    ]
    assert (messages[0]["asset"], messages[0]["raised_time"]) == ("north", stamp(20))


def test_a_monitor_may_not_read_the_services_own_messages(serve, mosquitto):
    with pytest.raises(ConfigError, match="would read the service's own messages"):
        serve({"source": mosquitto.url("plant/#")}, mqtt={"url": mosquitto.url("plant/out")})
