"""Sessions that outlive their process: what is recorded, and how a turn is run again."""
