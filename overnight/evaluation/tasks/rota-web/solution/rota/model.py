"""Events, shifts and sign-ups. Who is confirmed follows from the order of signing up."""

import secrets
from dataclasses import dataclass, field


def secret():
    return secrets.token_hex(16)


@dataclass
class Ticket:
    name: str
    email: str
    cancelled: bool = False
    secret: str = field(default_factory=secret)


@dataclass
class Shift:
    id: str
    role: str
    start: str
    end: str
    places: int
    tickets: list[Ticket] = field(default_factory=list)

    @property
    def active(self):
        return [ticket for ticket in self.tickets if not ticket.cancelled]

    @property
    def confirmed(self):
        return self.active[: self.places]

    @property
    def waiting(self):
        return self.active[self.places :]

    @property
    def free(self):
        return self.places - len(self.confirmed)

    def status(self, ticket):
        if ticket in self.waiting:
            return f"Waiting ({self.waiting.index(ticket) + 1})"
        return "Cancelled" if ticket.cancelled else "Confirmed"


@dataclass
class Event:
    id: str
    title: str
    date: str
    place: str
    closed: bool = False
    shifts: list[Shift] = field(default_factory=list)
    secret: str = field(default_factory=secret)

    def is_busy(self, email, wanted):
        return any(
            ticket.email.casefold() == email.casefold()
            for shift in self.shifts
            if shift.start < wanted.end and wanted.start < shift.end
            for ticket in shift.active
        )
