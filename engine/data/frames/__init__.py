"""From a table of any shape to series: which columns are keys, and where each row belongs. Uses polars."""
