from concurrent.futures import ThreadPoolExecutor

import pytest
from shed_client import Shed, day, has


@pytest.fixture
def shed(tmp_path):
    shed = Shed(tmp_path / "shed.db")
    try:
        shed.start()
        yield shed
    finally:
        shed.stop()


def debtors(shed, how_many):
    """Members who owe 500 each."""
    members = [shed.member() for _ in range(how_many)]
    loans = [shed.borrow(member, shed.tool()) for member in members]
    shed.start(on_day=17)
    for loan in loans:
        shed.ok(f"POST /loans/{loan}/return")
    return members


def test_records_are_in_sqlite_and_outlive_a_kill(shed):
    assert has(shed.ok("GET /health"), status="ok")
    tool = shed.tool()
    shed.start()
    assert shed.status(tool) == "available"
    assert shed.tool() > tool
    assert shed.db.read_bytes().startswith(b"SQLite format 3")


def test_unknown_paths_and_records_are_not_found(shed):
    for line in (
        "GET /sheds",
        "GET /tools/9",
        "GET /tools/saw",
        "GET /members/9/loans",
        "POST /loans/9/renew",
    ):
        assert shed.error(line, status=404) == "not_found"
    assert shed.error(f"GET /loans/{10**30}", status=404) == "not_found"
    assert shed.error("PATCH /tools/9", b"{", 404) == "not_found"


def test_a_wrong_method_is_told_the_right_ones(shed):
    assert shed.error("DELETE /tools", status=405) == "method_not_allowed"
    allowed = {method.strip() for method in shed.headers["Allow"].split(",")}
    assert allowed & {"GET", "POST", "PATCH", "DELETE"} == {"GET", "POST"}


def test_a_body_must_be_a_json_object(shed):
    for body in (b"", b"{", b"[]", b"null", b'{"name": "\xff"}'):
        assert shed.error("POST /members", body, 400) == "bad_json"


def test_every_invalid_field_is_named(shed):
    assert shed.invalid("POST /members", {}) == ["email", "name"]
    assert shed.invalid("POST /tools", {"name": " ", "category": "x" * 101}) == ["category", "name"]
    for days in (0, 29, True, "3", 1.5):
        assert shed.invalid("POST /tools", {"name": "Saw", "category": "hand", "loan_days": days}) == [
            "loan_days"
        ]
    assert shed.invalid("POST /loans", {"member_id": 9, "tool_id": "9"}) == ["member_id", "tool_id"]
    assert shed.ok("GET /tools")["total"] == 0


def test_a_member_is_tidied_and_stored(shed):
    member = shed.ok("POST /members", {"name": " Zoë O'Neil ", "email": "Zoe@Example.com", "balance": 9}, 201)
    assert has(member, name="Zoë O'Neil", email="zoe@example.com", balance=0)
    assert has(shed.ok(f"GET /members/{member['id']}"), id=member["id"], name="Zoë O'Neil", balance=0)


def test_emails_are_well_formed_and_unique(shed):
    shed.ok("POST /members", {"name": "Zoe", "email": "z@example.com"}, 201)
    assert shed.error("POST /members", {"name": "Zed", "email": " Z@EXAMPLE.com"}) == "email_taken"
    for email in ("z", "@b", "a@", "a@b@c", 5):
        assert shed.invalid("POST /members", {"name": "Zed", "email": email}) == ["email"]


def test_a_new_tool_is_available_for_a_week(shed):
    tool = shed.ok("POST /tools", {"name": "é" * 100, "category": " hand "}, 201)
    assert has(tool, name="é" * 100, category="hand", loan_days=7, status="available")


def test_an_edit_changes_only_what_is_given_or_nothing(shed):
    tool = shed.tool()
    loan = shed.borrow(shed.member(), tool)
    assert has(
        shed.ok(f"PATCH /tools/{tool}", {"loan_days": 28}), name="Drill", loan_days=28, status="on_loan"
    )
    assert shed.invalid(f"PATCH /tools/{tool}", {"name": "Saw", "category": None}) == ["category"]
    assert has(shed.ok(f"GET /tools/{tool}"), name="Drill", category="power", loan_days=28)
    assert shed.ok(f"GET /loans/{loan}")["due_on"] == day(7)


def test_tools_are_sorted_and_filters_combine(shed):
    saw, axe, twin, drill = shed.tool("saw", "hand"), shed.tool("axe", "hand"), shed.tool("Saw"), shed.tool()
    shed.borrow(shed.member(), axe)
    assert shed.items("/tools", "id") == [axe, drill, saw, twin]
    assert shed.items("/tools?category=hand&status=available", "id") == [saw]
    assert shed.items("/tools?category=power&q=AW", "id") == [twin]
    assert shed.invalid("GET /tools?status=lost") == ["status"]


def test_search_knows_accents_and_no_wildcards(shed):
    ladder, twine = shed.tool("Échelle"), shed.tool("100% jute")
    assert shed.items("/tools?q=%C3%A9ch", "id") == [ladder]
    assert shed.items("/tools?q=%25", "id") == [twine]
    assert shed.items("/tools?q=_", "id") == []


def test_the_list_comes_in_pages(shed):
    tools = [shed.tool() for _ in range(22)]
    assert shed.items("/tools", "id") == tools[:20]
    assert shed.items("/tools?limit=5&offset=19", "id") == tools[19:]
    assert has(shed.ok("GET /tools?offset=50"), items=[], total=22)
    assert shed.invalid("GET /tools?limit=101&offset=-1") == ["limit", "offset"]
    assert shed.invalid("GET /tools?limit=0&offset=x") == ["limit", "offset"]


def test_borrowing_takes_the_tool_out(shed):
    member, tool = shed.member(), shed.tool(loan_days=5)
    loan = shed.ok("POST /loans", {"member_id": member, "tool_id": tool}, 201)
    assert has(loan, member_id=member, tool_id=tool, borrowed_on="2032-02-25", due_on="2032-03-01")
    assert has(loan, returned_on=None, renewals=0, fee=0)
    assert shed.status(tool) == "on_loan"
    assert shed.refusal(shed.member(), tool) == "tool_unavailable"


def test_refusals_come_in_order(shed):
    member, tools = shed.member(), [shed.tool() for _ in range(4)]
    for tool in tools[:3]:
        shed.borrow(member, tool)
    shed.start(on_day=7)
    assert shed.refusal(member, tools[3]) == "loan_limit"
    shed.start(on_day=8)
    assert shed.refusal(member, tools[3]) == "member_blocked"
    assert shed.refusal(member, tools[0]) == "tool_unavailable"


def test_one_of_many_at_once_gets_the_tool(shed):
    members = [shed.member() for _ in range(5)]
    with ThreadPoolExecutor(5) as pool:
        for tool in [shed.tool() for _ in range(3)]:
            bodies = [{"member_id": member, "tool_id": tool} for member in members]
            answers = list(pool.map(lambda body: shed.send("POST /loans", body), bodies))
            assert sorted(status for status, _ in answers) == [201, 409, 409, 409, 409]


def test_a_timely_return_is_free_and_happens_once(shed):
    member, tool = shed.member(), shed.tool()
    loan = shed.borrow(member, tool)
    assert has(shed.ok(f"POST /loans/{loan}/return"), returned_on=day(0), fee=0)
    assert shed.status(tool) == "available"
    assert shed.error(f"POST /loans/{loan}/return") == "already_returned"
    assert shed.error(f"POST /loans/{loan}/renew") == "already_returned"


def test_late_fees_are_capped_for_each_loan_and_add_up(shed):
    member = shed.member()
    loans = [shed.borrow(member, shed.tool(loan_days=days)) for days in (28, 25, 1)]
    shed.start(on_day=28)
    assert [shed.ok(f"POST /loans/{loan}/return")["fee"] for loan in loans] == [0, 150, 1000]
    assert shed.ok(f"GET /members/{member}")["balance"] == 1150


def test_a_loan_is_renewed_twice_from_its_due_date(shed):
    tool = shed.tool()
    loan = shed.borrow(shed.member(), tool)
    assert has(shed.ok(f"POST /loans/{loan}/renew"), due_on=day(14), renewals=1)
    shed.ok(f"PATCH /tools/{tool}", {"loan_days": 2})
    assert has(shed.ok(f"POST /loans/{loan}/renew"), due_on=day(16), renewals=2)
    shed.join(shed.member(), tool)
    assert shed.error(f"POST /loans/{loan}/renew") == "renewal_limit"


def test_a_wanted_or_overdue_tool_is_not_renewed(shed):
    tool = shed.tool()
    loan = shed.borrow(shed.member(), tool)
    shed.join(shed.member(), tool)
    assert shed.error(f"POST /loans/{loan}/renew") == "tool_wanted"
    shed.start(on_day=8)
    assert shed.error(f"POST /loans/{loan}/renew") == "overdue"


def test_a_returned_tool_is_held_for_the_first_in_the_queue(shed):
    first, second, tool = shed.member(), shed.member(), shed.tool()
    loan = shed.borrow(shed.member(), tool)
    assert has(shed.join(second, tool), member_id=second, position=1)
    shed.ok(f"POST /loans/{loan}/return")
    assert shed.join(first, tool)["position"] == 2
    assert shed.status(tool) == "held"
    assert shed.refusal(first, tool) == "tool_unavailable"
    shed.borrow(second, tool)
    assert shed.items(f"/tools/{tool}/queue", "member_id", "position") == [(first, 1)]


def test_pointless_queueing_is_refused(shed):
    holder, other, tool = shed.member(), shed.member(), shed.tool()
    join = f"POST /tools/{tool}/queue"
    assert shed.error(join, {"member_id": other}) == "not_queueable"
    shed.borrow(holder, tool)
    shed.join(other, tool)
    assert shed.error(join, {"member_id": holder}) == "already_borrowed"
    assert shed.error(join, {"member_id": other}) == "already_queued"
    assert shed.invalid(join, {"member_id": other + 1}) == ["member_id"]


def test_leaving_the_queue_passes_the_tool_on(shed):
    first, second, tool = shed.member(), shed.member(), shed.tool()
    loan = shed.borrow(shed.member(), tool)
    shed.join(first, tool)
    shed.join(second, tool)
    shed.ok(f"POST /loans/{loan}/return")
    shed.ok(f"DELETE /tools/{tool}/queue/{first}", status=204)
    assert shed.error(f"DELETE /tools/{tool}/queue/{first}", status=404) == "not_found"
    assert shed.items(f"/tools/{tool}/queue", "member_id", "position") == [(second, 1)]
    shed.ok(f"DELETE /tools/{tool}/queue/{second}", status=204)
    assert shed.status(tool) == "available"


def test_paying_lifts_the_block(shed):
    [member], tool = debtors(shed, 1), shed.tool()
    pay = f"POST /members/{member}/payments"
    assert shed.refusal(member, tool) == "member_blocked"
    assert shed.error(pay, {"amount": 501}) == "overpayment"
    assert shed.invalid(pay, {"amount": 0}) == ["amount"]
    assert [shed.ok(pay, {"amount": 1}, 201)["balance"] for _ in range(2)] == [499, 498]
    shed.borrow(member, tool)


def test_a_retried_payment_is_taken_once(shed):
    member, other = debtors(shed, 2)
    pay, key = f"POST /members/{member}/payments", {"Idempotency-Key": "k1"}
    assert shed.error(pay, {"amount": 900}, headers=key) == "overpayment"
    first = shed.ok(pay, {"amount": 300}, 201, key)
    shed.ok(pay, {"amount": 50}, 201)
    shed.start(on_day=18)
    assert shed.ok(pay, {"amount": 300}, 201, key) == first
    assert shed.error(pay, {"amount": 10}, headers=key) == "key_reused"
    assert shed.ok(f"GET /members/{member}")["balance"] == 150
    assert shed.ok(f"POST /members/{other}/payments", {"amount": 10}, 201, key)["balance"] == 490


def test_a_retired_tool_is_gone_but_remembered(shed):
    member, tool = shed.member(), shed.tool()
    loan = shed.borrow(shed.member(), tool)
    shed.join(member, tool)
    assert shed.error(f"DELETE /tools/{tool}") == "tool_on_loan"
    shed.ok(f"POST /loans/{loan}/return")
    for _ in range(2):
        shed.ok(f"DELETE /tools/{tool}", status=204)
    assert shed.items(f"/tools/{tool}/queue", "member_id") == shed.items("/tools", "id") == []
    assert shed.items("/tools?status=retired", "id") == [shed.ok(f"GET /loans/{loan}")["tool_id"]]
    assert shed.refusal(member, tool) == "tool_unavailable"


def test_a_members_loans_come_newest_first(shed):
    member = shed.member()
    shed.borrow(shed.member(), shed.tool())
    loans = [shed.borrow(member, shed.tool()) for _ in range(3)]
    shed.ok(f"POST /loans/{loans[1]}/return")
    assert shed.items(f"/members/{member}/loans", "id") == loans[::-1]
    assert shed.items(f"/members/{member}/loans?state=open", "id") == [loans[2], loans[0]]
    assert shed.items(f"/members/{member}/loans?state=returned", "id") == [loans[1]]
    assert shed.invalid(f"GET /members/{member}/loans?state=lost") == ["state"]


def test_the_overdue_report_puts_the_latest_first(shed):
    loans = [shed.borrow(shed.member(), shed.tool(f"T{days}", loan_days=days)) for days in (23, 1, 23, 25, 2)]
    shed.start(on_day=25)
    shed.ok(f"POST /loans/{loans[4]}/return")
    assert shed.items("/reports/overdue", "loan_id", "email", "tool_name", "days_late", "fee_so_far") == [
        (loans[1], "m1@example.com", "T1", 24, 1000),
        (loans[0], "m0@example.com", "T23", 2, 100),
        (loans[2], "m2@example.com", "T23", 2, 100),
    ]
