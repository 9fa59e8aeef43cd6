from gate.project import Project
from overnight.run import Run


async def check_suite(run: Run, start: Project) -> None:
    pass
