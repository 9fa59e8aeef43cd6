from overnight.home import Home
from overnight.summary import Summary


def publish(home: Home, summary: Summary, *, pull_request: bool) -> None:
    pass
