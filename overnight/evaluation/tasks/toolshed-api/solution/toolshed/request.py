"""What a request holds, and how it is refused."""

import json
from dataclasses import dataclass


class ApiError(Exception):
    def __init__(self, status, code, **more):
        self.status, self.body = status, {"error": {"code": code, "message": code.replace("_", " "), **more}}


def refuse_if(condition, code):
    if condition:
        raise ApiError(409, code)


def text(value):
    return isinstance(value, str) and 1 <= len(value) <= 100


def email(value):
    return text(value) and value.count("@") == 1 and all(value.split("@"))


def integer(least, most=2**63 - 1):
    return lambda value: type(value) is int and least <= value <= most


def digits(*bounds):
    return lambda value: value.isdecimal() and integer(*bounds)(int(value))


def checked(values, rules):
    if bad := [name for name, rule in rules.items() if not rule(values.get(name))]:
        raise ApiError(422, "invalid", fields=bad)
    return {name: values.get(name) for name in rules}


@dataclass
class Request:
    body: bytes
    query: dict[str, str]
    key: str | None

    def fields(self, defaults=None, **rules):
        try:
            given = json.loads(self.body).items()
        except (ValueError, AttributeError):
            raise ApiError(400, "bad_json") from None
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in given}
        return checked((defaults or {}) | trimmed, rules)
