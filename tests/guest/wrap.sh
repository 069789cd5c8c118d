# shellcheck shell=sh
# `deltac wrap` on this kernel's verifier, with a tool of ours and with Debian's.

mount -t debugfs debugfs /sys/kernel/debug
mount -t tracefs tracefs /sys/kernel/tracing
trap 'umount -l /sys/kernel/tracing /sys/kernel/debug' EXIT

stock /fixtures/stock.bpf.o >plain
succeeds "a tool with many kinds of call" deltac wrap stock /fixtures/stock.bpf.o
equal "its stacks" "$(echo "${output?}" | grep -c ': whole$')" 6
matches "the summary" "$output" "^deltac: 7 of 7 user stacks were whole$"
for fact in "kernel frames" "build ID" various; do
	equal "$fact" "$(echo "$output" | grep "^$fact")" "$(grep "^$fact" plain)"
done

succeeds "a tool with a large stack" deltac wrap stock /fixtures/stock.bpf.o large
matches "it is told why" "$output" "'large' keeps the kernel's stacks, .* combined stack size"
matches "that program has the kernel's stack" "$output" "^large: cut"
matches "the others have ours" "$output" "^first map: whole"

succeeds "a tool with a full map, under a launcher" deltac wrap strace -o /dev/null stock /fixtures/stock.bpf.o crowded
matches "that stack is the kernel's" "$output" "^crowded: (cut|whole)"
matches "it is counted" "$output" "; 1 did not fit in the tool's stack map$"

succeeds "bpftrace" deltac wrap bpftrace -e 'uprobe:/bin/witnessed:probed { @[ustack] = count(); }' \
	-c "/bin/witnessed child signal recurse 20 call 3"
matches "its summary" "$output" "deltac: 3 of 3 user stacks were whole"
equal "its frames are libgcc's" "$(echo "$output" | sed -n 's/^ *0x.*\(...\)$/\1/p' | tail -n +3 | xargs)" \
	"$(echo "$output" | grep witnessed: | xargs -n 1 | sed 's/.*\(...\)$/\1/' | xargs)"

mkfifo input
napper <input >/dev/null &
exec 3>input
succeeds "offcputime" deltac wrap offcputime -p $! 2
matches "its stack" "$(echo "$output" | xargs)" "schedule .* inner outer main [^ ]+ [^ ]+ _start"
exec 3>&-
wait
equal "no pins are left" "$(find /sys/fs/bpf -name 'deltac*' -o -name wrap)" ""
