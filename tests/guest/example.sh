# shellcheck shell=sh
# examples/unwind.c, at a uprobe and at a tracepoint.

mount -t tracefs tracefs /sys/kernel/tracing
start_ready deep-signed call
pid=$!
trap 'kill $pid; umount /sys/kernel/tracing' EXIT

for subject in uprobe tracepoint; do
	set -- /bin/deep-signed probed
	[ $subject = uprobe ] || set --
	succeeds "it runs" timeout 120 unwind /fixtures/unwind.bpf.o $pid "$@"
	equal "the walk reaches the root" "$(echo "${output?}" | tail -n 1)" root
	matches "descend calls itself 99 times" "$(echo "$output" | cut -d' ' -f2 | uniq -c)" '^ *99 0x'
done
