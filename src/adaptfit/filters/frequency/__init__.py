"""The partitioned frequency-domain filters."""
