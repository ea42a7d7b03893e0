"""Knowledge from work that already happened. Adapters make records, and `ingest` alone makes items of them."""
