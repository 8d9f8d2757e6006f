"""The record, and the only SQL. One set of statements serves SQLite and PostgreSQL."""
