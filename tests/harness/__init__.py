"""What the command-line tests share: running deltac, input files, and a private bpffs."""
