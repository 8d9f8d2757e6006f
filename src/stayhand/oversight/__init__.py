"""The person's side. It needs the ledger, and none of the application's code."""
