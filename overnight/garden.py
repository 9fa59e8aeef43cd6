from overnight.run import Run


async def tend(run: Run) -> bool:
    return False
