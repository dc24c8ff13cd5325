"""Series with their times and labels, and how arrays and frames become them."""
