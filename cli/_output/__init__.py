"""What commands show in a terminal, and how they ask a person there."""
