import csv
import io
import re

import pytest
from rota_browser import Browser, Server


@pytest.fixture
def site(tmp_path):
    server = Server(tmp_path / "rota.data")
    try:
        server.start()
        yield server
    finally:
        server.stop()


def home(site):
    return Browser(site).get("/")


def create(site, title="Fair", date="2999-06-01", place="Hall"):
    return home(site).one("form#new-event").submit(title=title, date=date, place=place)


def add_shift(event, role="Tea", start="09:00", end="11:00", places="1"):
    return event.reload().one("form#new-shift").submit(role=role, start=start, end=end, places=places)


def public(event):
    """The public page, in a browser of its own."""
    return Browser(event.browser.server).get(event.one("a#public-link").follow().url)


def send_sign_up(page, name, role="Tea", email=None):
    form = page.one("form#sign-up")
    [option] = [option for option in form.fields()["shift"].all("option") if role in option.text]
    return form.submit(name=name, email=email or f"{name.lower()}@example.com", shift=option.value)


def sign_up(event, *details):
    return send_sign_up(public(event), *details)


def status(*tickets):
    return [ticket.reload().one("#status").text for ticket in tickets]


def people(event):
    """The confirmed, the waiting and the free places of the only shift, on which both pages must agree."""
    shifts = [page.one(".shift") for page in (event.reload(), public(event))]
    ours, theirs = [(s.texts(".volunteer"), s.texts(".waiting"), s.one(".free").text) for s in shifts]
    assert ours == theirs
    return ours


def mistakes(page, form):
    assert page.status == 422
    form = page.one(form) if isinstance(form, str) else form
    marked = {name for name, field in form.fields().items() if field.attrs.get("aria-invalid") == "true"}
    assert {error.attrs.get("data-field") for error in form.all(".error") if error.text} - {None} == marked
    return sorted(marked)


def secrets_of(page, *open_pages):
    """The long runs of characters in a page's address that those other pages don't show."""
    return [
        run for run in re.findall("[^/?&=]{16,}", page.url) if all(run not in p.source for p in open_pages)
    ]


def test_an_event_has_an_organiser_page_and_a_public_one(site):
    event = create(site, title="  Summer Fair ", place="")
    assert event.texts("h1") == public(event).texts("h1") == ["Summer Fair"]
    assert not public(event).all("form#new-shift") and not public(event).all("form#sign-up")


def test_secret_addresses_are_not_given_away_and_wrong_ones_are_not_found(site):
    event = add_shift(create(site))
    for page in (event, sign_up(event, "Ann")):
        typos = [
            page.url.replace(run, run[:8] + ("1" if run[8] == "0" else "0") + run[9:])
            for run in secrets_of(page, home(site), public(event))
        ]
        assert 404 in [page.browser.request("GET", url).status for url in typos]


def test_everything_outlives_a_kill(site):
    event = add_shift(create(site))
    tickets = [sign_up(event, name) for name in ("Ann", "Bob")]
    site.start()
    assert status(*tickets) == ["Confirmed", "Waiting (1)"]
    assert people(event) == (["Ann"], ["Bob"], "0")


def test_home_lists_events_in_order_with_their_free_places(site):
    assert home(site).one("#no-events").text
    create(site, "Quiz", "2999-06-01")
    event = add_shift(add_shift(create(site, "Fair", "2999-06-01")), "Gate", places="5")
    create(site, "Tombola", "2999-01-31")
    for name in ("Ann", "Bob"):
        sign_up(event, name)
    page = home(site)
    listed = [(item.one(".date").text, item.one(".free").text) for item in page.all(".event")]
    assert listed == [("2999-01-31", "0"), ("2999-06-01", "5"), ("2999-06-01", "0")]
    link = next(link for link in page.all(".event")[1].all("a") if link.text == "Fair")
    assert link.follow().one("form#sign-up") and not page.all("#no-events")


def test_search_looks_in_titles_and_places(site):
    create(site, "Fête", "2999-01-01", "Green")
    create(site, "Quiz", "2999-01-02", "Salle des FÊTES")
    create(site, "Dance", "2999-01-03", "Hall")
    search = home(site).one("form#search")
    dates = [item.one(".date").text for item in search.submit(q=" fête ").all(".event")]
    assert dates == ["2999-01-01", "2999-01-02"]
    assert search.submit(q="%").one("#no-events").text


def test_a_faulty_event_comes_back_filled_in(site):
    page = create(site, " ", "2999-02-30", "Barn")
    assert mistakes(page, "form#new-event") == ["date", "title"]
    fields = page.one("form#new-event").fields()
    assert (fields["date"].value, fields["place"].value) == ("2999-02-30", "Barn")
    assert not home(site).all(".event")
    assert page.one("form#new-event").submit(title="Fair", date="2999-02-28").texts("h1") == ["Fair"]


def test_event_fields_have_limits(site):
    assert mistakes(create(site, "x" * 81, "29990601", "x" * 81), "form#new-event") == [
        "date",
        "place",
        "title",
    ]
    assert create(site, "é" * 80, place="é" * 80).texts("h1") == ["é" * 80]


def test_shifts_are_listed_by_start_and_role(site):
    event = add_shift(create(site), "Bar", "18:00", "23:59", "50")
    event = add_shift(add_shift(event, "Tea", "09:00", "09:30", "2"), "Gate", "09:00", "11:30", "3")
    for page in (event, public(event)):
        assert [[s.one(part).text for part in (".role", ".time", ".free")] for s in page.all(".shift")] == [
            ["Gate", "09:00-11:30", "3"],
            ["Tea", "09:00-09:30", "2"],
            ["Bar", "18:00-23:59", "50"],
        ]


def test_faulty_shifts_are_refused(site):
    event = create(site)
    for typed, faulty in (
        ({"role": "x" * 41, "places": "51"}, ["places", "role"]),
        ({"end": "09:00", "places": "0"}, ["end", "places"]),
        ({"start": "24:00", "places": "two"}, ["places", "start"]),
        ({"role": "", "end": "11:60"}, ["end", "role"]),
    ):
        assert mistakes(add_shift(event, **typed), "form#new-shift") == faulty
    assert not event.reload().all(".shift")


def test_signing_up_gives_a_ticket_and_shows_the_name(site):
    event = add_shift(create(site), places="3")
    ticket = sign_up(event, "Zed")
    assert [ticket.one(id).text for id in ("#role", "#time", "#status")] == [
        "Tea",
        "09:00-11:00",
        "Confirmed",
    ]
    sign_up(event, "Ann")
    assert people(event) == (["Zed", "Ann"], [], "1")


def test_only_the_organiser_sees_emails(site):
    event = add_shift(create(site))
    sign_up(event, "Ann")
    assert "ann@example.com" in event.reload().text
    assert "ann@example.com" not in public(event).source


def test_a_faulty_sign_up_keeps_the_chosen_shift(site):
    event = add_shift(add_shift(create(site), "Gate"))
    page = sign_up(event, "x" * 61, "Tea", "a@b@c")
    assert mistakes(page, "form#sign-up") == ["email", "name"]
    assert page.one("form#sign-up").submit(name="Ann", email="a@b").one("#role").text == "Tea"


def test_a_full_shift_has_a_waiting_list(site):
    event = add_shift(create(site))
    tickets = [sign_up(event, name) for name in ("Cy", "Bob", "Ann")]
    assert status(*tickets) == ["Confirmed", "Waiting (1)", "Waiting (2)"]
    assert people(event) == (["Cy"], ["Bob", "Ann"], "0")


def test_nobody_is_in_two_places_at_once(site):
    event = add_shift(add_shift(add_shift(create(site)), "Gate", "10:59", "12:00"), "Soup", "11:00", "13:00")
    for name in ("Ann", "Bob"):
        sign_up(event, name)
    for role, email in (("Tea", "ANN@example.com"), ("Gate", "ann@example.com"), ("Gate", "bob@example.com")):
        assert mistakes(sign_up(event, "Again", role, email), "form#sign-up") == ["shift"]
    other = add_shift(create(site, "Quiz"))
    assert status(sign_up(event, "Ann", "Soup"), sign_up(other, "Ann")) == ["Confirmed", "Confirmed"]


def test_cancelling_promotes_the_first_who_waits_and_only_once(site):
    event = add_shift(create(site))
    ann, bob, cy = (sign_up(event, name) for name in ("Ann", "Bob", "Cy"))
    after = ann.one("form#cancel").submit()
    assert after.one("#status").text == "Cancelled" and not after.all("form#cancel")
    ann.one("form#cancel").submit()
    assert status(bob, cy) == ["Confirmed", "Waiting (1)"]
    assert people(event) == (["Bob"], ["Cy"], "0")


def test_who_leaves_the_waiting_list_can_join_again_at_the_back(site):
    event = add_shift(create(site))
    _, bob, cy = (sign_up(event, name) for name in ("Ann", "Bob", "Cy"))
    bob.one("form#cancel").submit()
    assert status(sign_up(event, "Bob"), bob, cy) == ["Waiting (2)", "Cancelled", "Waiting (1)"]


def test_new_places_go_to_those_waiting(site):
    event = add_shift(create(site))
    for name in ("Ann", "Bob", "Cy", "Di"):
        sign_up(event, name)
    assert event.reload().one("form.resize").submit(places="3").one("form#new-shift")
    assert people(event) == (["Ann", "Bob", "Cy"], ["Di"], "0")


def test_a_shift_shrinks_no_further_than_its_volunteers(site):
    event = add_shift(add_shift(create(site), "Gate"), places="5")
    for name in ("Ann", "Bob"):
        sign_up(event, name)
    page = event.reload().all("form.resize")[1].submit(places="1")
    gate, tea = page.all("form.resize")
    assert (mistakes(page, gate), mistakes(page, tea), tea.fields()["places"].value) == ([], ["places"], "1")
    assert [shift.one(".free").text for shift in tea.submit(places="2").all(".shift")] == ["1", "0"]


def test_closing_stops_sign_ups_but_not_cancelling(site):
    event = add_shift(create(site))
    ann, stale = sign_up(event, "Ann"), public(event)
    closed = event.one("form#close").submit()
    assert public(event).one("#closed").text and not public(event).all("form#sign-up")
    assert send_sign_up(stale, "Bob").status == 409
    ann.one("form#cancel").submit()
    assert people(event) == ([], [], "1")
    assert not closed.all("form#close") and not closed.one("form#reopen").submit().all("form#reopen")
    assert status(sign_up(event, "Bob")) == ["Confirmed"]


def test_the_export_is_ordered_and_safe_for_spreadsheets(site):
    event = add_shift(add_shift(create(site)), "-Gate", "08:00", "09:00")
    sign_up(event, "Gone").one("form#cancel").submit()
    sign_up(event, 'Zoë "Z", Jr', "Tea", "z@example.com")
    sign_up(event, "=1+1", "Tea", "+a@example.com")
    sign_up(event, "@bob", "Gate", "b@example.com")
    export = event.reload().one("a#export").follow()
    assert export.headers.get_content_type() == "text/csv"
    assert list(csv.reader(io.StringIO(export.source))) == [
        ["role", "start", "end", "name", "email", "status"],
        ["'-Gate", "08:00", "09:00", "'@bob", "b@example.com", "confirmed"],
        ["Tea", "09:00", "11:00", 'Zoë "Z", Jr', "z@example.com", "confirmed"],
        ["Tea", "09:00", "11:00", "'=1+1", "'+a@example.com", "waiting"],
    ]


def test_every_form_needs_its_own_browsers_token(site):
    event = add_shift(create(site))
    ticket, stranger = sign_up(event, "Ann"), home(site).browser
    for form, typed in (
        (home(site).one("form#new-event"), {"title": "Quiz", "date": "2999-01-01"}),
        (event.one("form#new-shift"), {"role": "Bar", "start": "12:00", "end": "13:00", "places": "1"}),
        (event.one("form.resize"), {"places": "9"}),
        (event.one("form#close"), {}),
        (public(event).one("form#sign-up"), {"name": "Bob", "email": "bob@example.com"}),
        (ticket.one("form#cancel"), {}),
    ):
        assert form.submit(csrf=None, **typed).status == 403
        assert form.submit(stranger, **typed).status == 403
        assert form.submit(Browser(site), csrf="", **typed).status == 403
    assert people(event) == (["Ann"], [], "0")
    assert len(home(site).all(".event")) == 1 and not public(event).all("#closed")


def test_typed_text_never_becomes_markup(site):
    text = "\"'><blink>Zoë &amp; co</blink>"
    event = add_shift(create(site, text, place=text), text)
    ticket = sign_up(event, text, text, "<blink>@example.com")
    refilled = create(site, text, "soon")
    assert event.texts("h1") == ticket.texts("#role") == people(event)[0] == [text]
    assert refilled.one("form#new-event").fields()["title"].value == text
    searched = home(site).one("form#search").submit(q=text)
    assert text in searched.one(".event").texts("a")
    for page in (searched, event.reload(), public(event), ticket, refilled):
        assert not page.all("blink")


def test_pages_suit_a_screen_reader(site):
    event = add_shift(add_shift(create(site)), "Gate")
    missing = Browser(site).get("/no/such/page", 404)
    for page in (home(site), event, public(event), sign_up(event, "Ann"), add_shift(event, ""), missing):
        assert page.one("html").attrs["lang"] and page.all("title")[0].text and page.one("h1")
        ids = [node.attrs["id"] for node in page.all() if "id" in node.attrs]
        assert len(ids) == len(set(ids))
        labelled = {label.attrs.get("for") for label in page.all("label")}
        for field in page.all("input") + page.all("select") + page.all("textarea"):
            assert field.attrs.get("type") in ("hidden", "submit", "button") or field.attrs["id"] in labelled
