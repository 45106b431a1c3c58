"""`sample`: start, choose a kernel, warm up, run, and stop."""
