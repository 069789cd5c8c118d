"""Independent accounts of a file's unwind rules. Nothing here shares code with deltac."""
