"""What components store, how it is checked on loading, and how it is migrated."""
