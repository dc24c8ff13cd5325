"""Time-variant models: plain, l1 and ST-LDS."""
