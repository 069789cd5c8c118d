# shellcheck shell=sh
# This kernel's BTF cannot be mapped. It is read once, by deltac, and libbpf gets the minimal one.
succeeds "first load" strace -f -y -o first -e trace=openat deltac load /lib/libc.so.6
equal "opens of the BTF" "$(grep -v O_PATH first | grep -c '/sys/kernel/btf/vmlinux>$')" 1
matches "minimal BTF" "$(cat first)" "memfd:kernel types"
succeeds "second load" strace -f -y -o second -e trace=openat deltac load /fixtures/plugin.so
equal "no more BTF" "$(grep -c btf second || true)" 0
matches "both are entered" "$(deltac list)" "deltac_inodes  *2 "

echo 2 >/proc/sys/kernel/kptr_restrict
succeeds "profile" deltac profile -q -F 49 -o out.folded -- deep syscall 1000
echo 0 >/proc/sys/kernel/kptr_restrict
matches "kernel frames have names without kallsyms" "$(cat out.folded)" ';vfs_read_\[k\]'
