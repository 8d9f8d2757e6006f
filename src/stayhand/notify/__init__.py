"""Telling people: delivery from the ledger's outbox to email, Slack, webhooks and pagers."""
