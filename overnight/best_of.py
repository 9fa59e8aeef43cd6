from coding_agent.job import Executor
from coding_agent.workshop import Workshop


def best_of(execute: Executor, count: int, shop: Workshop) -> Executor:
    return execute
