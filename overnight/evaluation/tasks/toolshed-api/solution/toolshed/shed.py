"""The rules of the shed. Each public method answers one request."""

import json
from datetime import date, timedelta

from .request import ApiError, checked, digits, email, integer, refuse_if, text

TOOL = {"name": text, "category": text, "loan_days": integer(1, 28)}
STATUSES = ("available", "on_loan", "held", "retired")


def fee(days_late):
    return min(1000, 50 * max(0, days_late))


class Shed:
    def __init__(self, db, today, request):
        self.db, self.today, self.request = db, today, request

    def health(self):
        return {"status": "ok"}

    def add_member(self):
        member = self.request.fields(name=text, email=email)
        member["email"] = member["email"].lower()
        refuse_if(self._rows("members", email=member["email"]), "email_taken")
        return self.member(self._insert("members", **member))

    def member(self, id):
        return self._one("members", id=id)

    def member_loans(self, id):
        self.member(id)
        query = checked(self.request.query, {"state": lambda state: state in (None, "open", "returned")})
        loans = reversed(self._rows("loans", member_id=id))
        return {"items": [x for x in loans if query["state"] != ("open" if x["returned_on"] else "returned")]}

    def pay(self, id):
        balance, key = self.member(id)["balance"], self.request.key
        amount = self.request.fields(amount=integer(1))["amount"]
        if earlier := self._rows("payments", member_id=id, key=key):
            refuse_if(earlier[0]["amount"] != amount, "key_reused")
            return json.loads(earlier[0]["answer"])
        refuse_if(amount > balance, "overpayment")
        self._update("members", id, balance=balance - amount)
        self._insert("payments", member_id=id, key=key, amount=amount, answer=json.dumps(self.member(id)))
        return self.member(id)

    def add_tool(self):
        return self.tool(self._insert("tools", **self.request.fields({"loan_days": 7}, **TOOL)))

    def tool(self, id):
        return self._one("catalogue", id=id)

    def edit_tool(self, id):
        self._update("tools", id, **self.request.fields(self.tool(id), **TOOL))
        return self.tool(id)

    def retire(self, id):
        refuse_if(self.tool(id)["status"] == "on_loan", "tool_on_loan")
        self._update("tools", id, retired=True)
        self.db.execute("DELETE FROM queue WHERE tool_id = ?", [id])

    def tools(self):
        query = {"limit": "20", "offset": "0", "q": ""} | self.request.query
        checked(query, {"limit": digits(1, 100), "offset": digits(0), "status": (None, *STATUSES).count})
        found = [
            tool
            for tool in self._rows("catalogue", **{k: query[k] for k in ("category", "status") if k in query})
            if query["q"].casefold() in tool["name"].casefold()
            and ("status" in query or tool["status"] != "retired")
        ]
        found.sort(key=lambda tool: tool["name"].casefold())
        return {"items": found[int(query["offset"]) :][: int(query["limit"])], "total": len(found)}

    def queue(self, id):
        self.tool(id)
        return {"items": [{"member_id": m, "position": n} for n, m in enumerate(self._waiting(id), 1)]}

    def join(self, id):
        status = self.tool(id)["status"]
        place = self.request.fields(member_id=self._known("members")) | {"tool_id": id}
        refuse_if(status in ("available", "retired"), "not_queueable")
        refuse_if(self._rows("open_loans", **place), "already_borrowed")
        refuse_if(self._rows("queue", **place), "already_queued")
        self._insert("queue", **place)
        return self.queue(id)["items"][-1]

    def leave(self, id, member_id):
        self.db.execute(
            "DELETE FROM queue WHERE id = :id", self._one("queue", tool_id=id, member_id=member_id)
        )

    def borrow(self):
        loan = self.request.fields(member_id=self._known("members"), tool_id=self._known("tools"))
        member, tool = self.member(loan["member_id"]), self.tool(loan["tool_id"])
        their_turn = tool["status"] == "held" and self._waiting(tool["id"])[0] == member["id"]
        out = self._rows("open_loans", member_id=member["id"])
        refuse_if(tool["status"] != "available" and not their_turn, "tool_unavailable")
        refuse_if(member["balance"] >= 500 or any(self._late(x) > 0 for x in out), "member_blocked")
        refuse_if(len(out) >= 3, "loan_limit")
        if their_turn:
            self.leave(tool["id"], member["id"])
        due = self.today + timedelta(tool["loan_days"])
        return self.loan(self._insert("loans", **loan, borrowed_on=str(self.today), due_on=str(due)))

    def loan(self, id):
        return self._one("loans", id=id)

    def give_back(self, id):
        loan = self.loan(id)
        refuse_if(loan["returned_on"], "already_returned")
        member, owed = self.member(loan["member_id"]), fee(self._late(loan))
        self._update("loans", id, returned_on=str(self.today), fee=owed)
        self._update("members", member["id"], balance=member["balance"] + owed)
        return self.loan(id)

    def renew(self, id):
        loan = self.loan(id)
        refuse_if(loan["returned_on"], "already_returned")
        refuse_if(self._late(loan) > 0, "overdue")
        refuse_if(loan["renewals"] >= 2, "renewal_limit")
        refuse_if(self._waiting(loan["tool_id"]), "tool_wanted")
        due = date.fromisoformat(loan["due_on"]) + timedelta(self.tool(loan["tool_id"])["loan_days"])
        self._update("loans", id, due_on=str(due), renewals=loan["renewals"] + 1)
        return self.loan(id)

    def overdue(self):
        items = [
            {
                "loan_id": loan["id"],
                "email": self.member(loan["member_id"])["email"],
                "tool_name": self.tool(loan["tool_id"])["name"],
                "days_late": days,
                "fee_so_far": fee(days),
            }
            for loan in self._rows("open_loans")
            if (days := self._late(loan)) > 0
        ]
        return {"items": sorted(items, key=lambda item: -item["days_late"])}

    def _late(self, loan):
        return (self.today - date.fromisoformat(loan["due_on"])).days

    def _waiting(self, tool_id):
        return [place["member_id"] for place in self._rows("queue", tool_id=tool_id)]

    def _known(self, table):
        return lambda id: integer(1)(id) and self._rows(table, id=id)

    def _rows(self, table, **where):
        tests = " AND ".join(f"{column} = :{column}" for column in where) or "TRUE"
        return [
            dict(row) for row in self.db.execute(f"SELECT * FROM {table} WHERE {tests} ORDER BY id", where)
        ]

    def _one(self, table, **where):
        if rows := self._rows(table, **where):
            return rows[0]
        raise ApiError(404, "not_found")

    def _insert(self, table, **values):
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"
        return self.db.execute(statement, values).lastrowid

    def _update(self, table, id, **values):
        changes = ", ".join(f"{column} = :{column}" for column in values)
        self.db.execute(f"UPDATE {table} SET {changes} WHERE id = :id", values | {"id": id})
