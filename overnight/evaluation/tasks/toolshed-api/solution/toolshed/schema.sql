CREATE TABLE IF NOT EXISTS members (id INTEGER PRIMARY KEY, name, email UNIQUE, balance DEFAULT 0);
CREATE TABLE IF NOT EXISTS tools (id INTEGER PRIMARY KEY, name, category, loan_days, retired DEFAULT 0);
CREATE TABLE IF NOT EXISTS loans (
    id INTEGER PRIMARY KEY, member_id INTEGER, tool_id INTEGER,
    borrowed_on, due_on, returned_on, renewals DEFAULT 0, fee DEFAULT 0
);
CREATE TABLE IF NOT EXISTS queue (id INTEGER PRIMARY KEY, tool_id INTEGER, member_id INTEGER);
CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, member_id INTEGER, key, amount, answer);
CREATE VIEW IF NOT EXISTS open_loans AS SELECT * FROM loans WHERE returned_on IS NULL;
CREATE VIEW IF NOT EXISTS catalogue AS SELECT id, name, category, loan_days, CASE
    WHEN retired THEN 'retired'
    WHEN id IN (SELECT tool_id FROM open_loans) THEN 'on_loan'
    WHEN id IN (SELECT tool_id FROM queue) THEN 'held'
    ELSE 'available' END AS status FROM tools;
