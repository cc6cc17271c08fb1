"""Mathematics on arrays: no Redis, HTTP or clock."""
