"""What each address does."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import date

from .model import Event, Shift, Ticket
from .pages import Pages, page

TIME = "([01][0-9]|2[0-3]):[0-5][0-9]"
RULES = {
    "title": (".{1,80}", "Give a title of up to 80 characters."),
    "date": ("[0-9]{4}-[0-9]{2}-[0-9]{2}", "Give a date as YYYY-MM-DD."),
    "place": (".{0,80}", "Use up to 80 characters."),
    "role": (".{1,40}", "Give a role of up to 40 characters."),
    "start": (TIME, "Give a time as HH:MM."),
    "end": (TIME, "Give a time as HH:MM."),
    "places": ("[1-9]|[1-4][0-9]|50", "Give a number from 1 to 50."),
    "name": (".{1,60}", "Give a name of up to 60 characters."),
    "email": ("[^@]+@[^@]+", "Give an email address."),
}


@dataclass
class Reply:
    status: int
    body: str = ""
    location: str = ""
    type: str = "text/html"


class NotFound(Exception):
    pass


def find(records, **wanted):
    for record in records:
        if wanted.items() <= vars(record).items():
            return record
    raise NotFound


class Site:
    def __init__(self, events, csrf, path, values):
        self.events, self.path, self.values, self.errors = events, path, values, {}
        self.pages = Pages(csrf, path, values, self.errors)

    def answer(self, method):
        match method, *self.path[1:].split("/"):
            case "GET", "":
                return Reply(200, self.home())
            case "POST", "events":
                return self.create()
            case "GET", "events", id:
                return Reply(200, self.pages.public(find(self.events, id=id)))
            case "POST", "events", id, "sign-up":
                return self.sign_up(find(self.events, id=id))
            case "GET", "tickets", secret:
                return Reply(200, self.pages.ticket(*self.ticket(secret)))
            case "POST", "tickets", secret, "cancel":
                self.ticket(secret)[1].cancelled = True
                return Reply(303, location=f"/tickets/{secret}")
            case "GET", "organise", secret:
                return Reply(200, self.pages.organiser(find(self.events, secret=secret)))
            case "GET", "organise", secret, "export":
                return Reply(200, export(find(self.events, secret=secret)), type="text/csv")
            case "POST", "organise", secret, *action:
                return self.organise(find(self.events, secret=secret), action)
        raise NotFound

    def read(self, *names):
        for name in names:
            pattern, message = RULES[name]
            if not re.fullmatch(pattern, self.values.setdefault(name, "")):
                self.errors[name] = message
        return [self.values[name] for name in names]

    def ticket(self, secret):
        owners = {t.secret: (s, t) for event in self.events for s in event.shifts for t in s.tickets}
        if secret not in owners:
            raise NotFound
        return owners[secret]

    def home(self):
        q = self.values.get("q", "").casefold()
        found = [event for event in self.events if q in event.title.casefold() or q in event.place.casefold()]
        return self.pages.home(sorted(found, key=lambda event: (event.date, event.title)))

    def create(self):
        event = Event(str(len(self.events)), *self.read("title", "date", "place"))
        try:
            date.fromisoformat(event.date)
        except ValueError:
            self.errors["date"] = "Give a real date as YYYY-MM-DD."
        if self.errors:
            return Reply(422, self.home())
        self.events.append(event)
        return Reply(303, location=f"/organise/{event.secret}")

    def sign_up(self, event):
        if event.closed:
            return Reply(409, page("Sign-ups are closed"))
        ticket, shift = Ticket(*self.read("name", "email")), find(event.shifts, id=self.values.get("shift"))
        if event.is_busy(ticket.email, shift):
            self.errors["shift"] = "You already have a shift at that time."
        if self.errors:
            return Reply(422, self.pages.public(event))
        shift.tickets.append(ticket)
        return Reply(303, location=f"/tickets/{ticket.secret}")

    def organise(self, event, action):
        match action:
            case ["close" | "reopen" as switch]:
                event.closed = switch == "close"
            case ["shifts"]:
                self.add_shift(event)
            case ["shifts", id]:
                self.resize(find(event.shifts, id=id))
            case _:
                raise NotFound
        if self.errors:
            return Reply(422, self.pages.organiser(event))
        return Reply(303, location=f"/organise/{event.secret}")

    def add_shift(self, event):
        role, start, end, places = self.read("role", "start", "end", "places")
        if "start" not in self.errors and end <= start:
            self.errors["end"] = "The end must be after the start."
        if not self.errors:
            event.shifts.append(Shift(str(len(event.shifts)), role, start, end, int(places)))
            event.shifts.sort(key=lambda shift: (shift.start, shift.role))

    def resize(self, shift):
        [places] = self.read("places")
        if not self.errors and int(places) < len(shift.confirmed):
            self.errors["places"] = "More volunteers than that are confirmed."
        if not self.errors:
            shift.places = int(places)


def export(event):
    rows = [["role", "start", "end", "name", "email", "status"]]
    for shift in event.shifts:
        for status, tickets in (("confirmed", shift.confirmed), ("waiting", shift.waiting)):
            rows += [[shift.role, shift.start, shift.end, t.name, t.email, status] for t in tickets]
    text = io.StringIO()
    csv.writer(text).writerows([re.sub("^(?=[-=+@])", "'", cell) for cell in row] for row in rows)
    return text.getvalue()
