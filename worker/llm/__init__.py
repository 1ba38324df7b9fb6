"""Model calls: the client, the ledger around it, and prices."""
