"""The proof on a network that loses packets, with a clock that only its waits move."""

import pytest

from selfwright_pods import canary


class Network:
    def __init__(self, closes_at, blip):
        self.now, self._closes_at, self._blip = 0.0, closes_at, blip

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def create_connection(self, address, seconds):
        is_forbidden = address[1] == 7444 and self.now >= self._closes_at
        if is_forbidden or self._blip[0] <= self.now < sum(self._blip):
            self.now += seconds
            raise TimeoutError
        self.now += 0.001
        return self

    def close(self):
        pass


@pytest.fixture
def prove(monkeypatch):
    def on(closes_at, blip=(0, 0)):
        network = Network(closes_at, blip)
        monkeypatch.setenv("SELFWRIGHT_LINK_ADDRESS", "192.0.2.1:7443")
        monkeypatch.setattr(canary, "socket", network)
        monkeypatch.setattr(canary, "time", network)
        canary.prove_closed()
        return network.now

    return on


@pytest.mark.parametrize("start", [0, 0.0005, 0.3, 1, 7.9])
@pytest.mark.parametrize("length", [0.1, 0.35, 0.6, 2, 10])
def test_lost_packets_do_not_pass_for_a_policy(prove, start, length):
    with pytest.raises(SystemExit, match="does not enforce"):
        prove(float("inf"), (start, length))


@pytest.mark.parametrize("closes_at", [0, 0.5, 7])
def test_a_policy_that_comes_late_is_waited_for(prove, closes_at):
    assert closes_at < prove(closes_at, (0.1, 0.5)) < closes_at + 3


def test_silence_proves_nothing_once_the_bot_is_gone(prove):
    with pytest.raises(TimeoutError):
        prove(0, (0.0005, 1000))
