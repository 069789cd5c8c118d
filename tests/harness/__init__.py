"""What the command-line tests share: running deltac, input files, and a private bpffs."""
# Every test may use these without naming them. Most come with the system or the build group.
# Needs: binutils binutils-x86-64-linux-gnu check clang dpkg-dev g++ mount pkgconf python3-xxhash
# Needs: python3-zstandard util-linux xz-utils
