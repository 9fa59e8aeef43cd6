"""The HTML."""

from html import escape


class Html(str):
    """Text that is already markup."""


def tag(kind, /, *children, **attributes):
    """An element. Children that are None or False are left out, and so are such attributes."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    if kind == "input":
        return Html(f"<input{written}>")
    shown = [child for child in children if child is not None and child is not False]
    return Html(
        f"<{kind}{written}>{''.join(c if isinstance(c, Html) else escape(str(c)) for c in shown)}</{kind}>"
    )


def page(title, *body):
    head = tag("head", Html('<meta charset="utf-8">'), tag("title", title))
    return "<!doctype html>" + tag("html", head, tag("body", tag("h1", title), *body), lang="en")


class Pages:
    """Pages for one request. If it sent a form with `errors`, that form is filled in again."""

    def __init__(self, csrf, path, values, errors=()):
        self.csrf, self.path, self.values, self.errors = csrf, path, values, errors

    def home(self, events):
        search = tag("label", "Search", for_="q"), tag("input", name="q", id="q"), tag("button", "Search")
        items = [
            tag(
                "li",
                tag("a", event.title, href=f"/events/{event.id}"),
                tag("p", event.date, class_="date"),
                tag("p", "Free places: ", tag("b", sum(shift.free for shift in event.shifts), class_="free")),
                class_="event",
            )
            for event in events
        ]
        return page(
            "Rota",
            tag("form", *search, id="search", action="/"),
            tag("ul", *items) if items else tag("p", "No events found.", id="no-events"),
            self._form("/events", "Create", "title", "date", "place", id="new-event"),
        )

    def public(self, event):
        action = f"/events/{event.id}/sign-up"
        form = self._form(action, "Sign up", "name", "email", "shift", shifts=event.shifts, id="sign-up")
        return page(
            event.title,
            tag("p", f"{event.date} {event.place}"),
            *(self._shift(shift) for shift in event.shifts),
            tag("p", "Sign-ups are closed.", id="closed") if event.closed else bool(event.shifts) and form,
        )

    def organiser(self, event):
        base, switch = f"/organise/{event.secret}", "reopen" if event.closed else "close"
        return page(
            event.title,
            tag("p", tag("a", "Public page", id="public-link", href=f"/events/{event.id}")),
            tag("p", tag("a", "List for the door", id="export", href=f"{base}/export")),
            *(
                self._shift(
                    shift,
                    tag("p", ", ".join(ticket.email for ticket in shift.active)),
                    self._form(f"{base}/shifts/{shift.id}", "Change", "places", class_="resize"),
                )
                for shift in event.shifts
            ),
            self._form(f"{base}/shifts", "Add shift", "role", "start", "end", "places", id="new-shift"),
            self._form(f"{base}/{switch}", f"{switch.title()} sign-ups", id=switch),
        )

    def ticket(self, shift, ticket):
        return page(
            "Your ticket",
            tag("p", shift.role, id="role"),
            tag("p", f"{shift.start}-{shift.end}", id="time"),
            tag("p", shift.status(ticket), id="status"),
            not ticket.cancelled and self._form(f"/tickets/{ticket.secret}/cancel", "Cancel", id="cancel"),
        )

    def _shift(self, shift, *more):
        return tag(
            "section",
            tag("h2", shift.role, class_="role"),
            tag("p", f"{shift.start}-{shift.end}", class_="time"),
            tag("p", "Free places: ", tag("b", shift.free, class_="free")),
            tag("ul", *(tag("li", ticket.name, class_="volunteer") for ticket in shift.confirmed)),
            tag("ol", *(tag("li", ticket.name, class_="waiting") for ticket in shift.waiting)),
            *more,
            class_="shift",
        )

    def _form(self, action, button, *names, shifts=(), **attributes):
        values, errors = (self.values, self.errors) if action == self.path else ({}, {})
        parts = [tag("input", type="hidden", name="csrf", value=self.csrf)]
        for name in names:
            value, id = values.get(name, ""), f"{action}/{name}"
            common = {"name": name, "id": id, "aria_invalid": name in errors and "true"}
            options = (
                tag("option", f"{s.role} {s.start}", value=s.id, selected=s.id == value) for s in shifts
            )
            parts += [
                tag("label", name.title(), for_=id),
                tag("select", *options, **common) if name == "shift" else tag("input", value=value, **common),
                name in errors and tag("p", errors[name], class_="error", data_field=name),
            ]
        return tag("form", *parts, tag("button", button), method="post", action=action, **attributes)
