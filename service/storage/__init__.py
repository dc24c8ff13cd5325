"""Records in SQL, and arrays in a folder or in S3."""
