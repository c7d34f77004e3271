from kiteprior.streaming.sources.broker import Broker
from kiteprior.streaming.sources.settings import source_settings
from tests.servers import wait_until


def test_what_is_published_during_an_outage_is_sent_after_it(mosquitto):
    with Broker(source_settings(mosquitto.url("plant/alarms"))) as broker:
        wait_until(lambda: broker.is_connected)
        mosquitto.kill()
        wait_until(lambda: broker.fault)
        broker.publish(broker.topic, "leak")
        mosquitto.start()
        wait_until(lambda: "'plant/alarms', ... (4 bytes)" in mosquitto.log.read_text())
        assert broker.fault is None
