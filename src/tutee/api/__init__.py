"""What users call. ``tutee`` re-exports these lazily."""
