# shellcheck shell=sh disable=SC2154
# deltac stack, of live processes and of a core that the kernel wrote.

# start COMMAND...: with its standard input on descriptor 3.
start() {
	exec 3>&-
	rm -f input ready
	mkfifo input ready
	"$@" <input >ready &
	pid=$!
	exec 3<>input
	await_line ready
}

asleep() {
	while grep -q '^State:.[RD]' "/proc/$pid/status"; do sleep 0.1; done
}

# functions: the names of the frames in $output, on one line.
functions() {
	echo "$output" | sed -n 's/^#[0-9]* 0x[0-9a-f]* \([^+]*\)+.*/\1/p' | tr '\n' ' '
}

# deep_stack NAME: $output has the whole stack of deep.
deep_stack() {
	matches "$1 reaches the root" "$output" "reached the root"
	matches "$1 has every frame" "$(functions)" \
		'handler .* compare .* (descend ){100}main .*_start $'
	equal "$1 has no guess" "$(echo "$output" | grep -cF '[fp]')" 0
}

for subject in "deep spin" "deep syscall" "deep-signed sleep 0 alternate"; do
	# shellcheck disable=SC2086
	start $subject
	succeeds "stack" deltac stack "$pid"
	deep_stack "the stack"
	kill "$pid"
done

echo core >/proc/sys/kernel/core_pattern
for subject in deep deep-signed; do
	start sh -c "ulimit -c unlimited; exec $subject sleep"
	asleep
	live=$(deltac stack "$pid" | grep -v '^#0 ')
	kill -SEGV "$pid"
	wait "$pid" 2>/dev/null || true
	succeeds "stack --core" deltac stack --core core
	deep_stack "the core's stack"
	equal "the callers are as they were" "$(echo "$output" | grep -v '^#0 ')" "$live"
	rm core
done

for subject in epoll framed signals orphan; do
	start waits "$subject"
	case $subject in epoll | framed) asleep ;; esac
	succeeds "stack" deltac stack "$pid"
	matches "it reaches the root" "$output" "reached the root"
	echo >&3
	status=0
	wait "$pid" || status=$?
	equal "the target notices nothing" "$status" 0
done
