from gate.land import Branch
from overnight.live import Live


async def ask_now(branch: Branch, live: Live, id: str) -> None:
    pass
