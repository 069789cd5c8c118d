# shellcheck shell=sh
# deltac_trace and the calls for stack IDs give libgcc's stacks from each kind of hook.

pins=/sys/fs/bpf/deltac/native
mount -t tracefs tracefs /sys/kernel/tracing
trap 'umount /sys/kernel/tracing' EXIT

# consume OBJECT HOOK...: traces into the file `traces`, until `drain`.
consume() {
	object=$1
	shift
	rm -f input traces
	mkfifo input
	consumer "$object" $pins witnessed "$@" <input >traces &
	consumer=$!
	exec 3<>input
	until grep -qs drained traces; do
		kill -0 $consumer
		sleep 0.1
	done
}

# Also takes the flag DELTAC_FRAME_EXACT off the frames.
drain() {
	exec 3>&-
	wait $consumer
	sed -E -i.flagged 's/:40{7}0*/:/g' traces
}

# run NAME WORD...: runs witnessed, and keeps its process ID and libgcc's stack under the name.
run() {
	name=$1
	shift
	witnessed "$@" >libgcc &
	echo $! >"$name.pid"
	wait $!
	sed -f ids libgcc | xargs >"$name.stack"
}

# expect NAME HOOK COUNT: that many traces, a pattern, are in the run's action, and are libgcc's.
expect() {
	stack=$(cat "$1.stack")
	grep "^$2 $(cat "$1.pid") .*${stack%% *}" traces >chosen || true
	matches "$1, $2: there are traces" "$(wc -l <chosen)" "^$3\$"
	equal "$1, $2: they are libgcc's" "$(grep -v " root .* $stack\$" chosen | head -n 2)" ""
}

id_of() {
	deltac build --json "$1" 2>/dev/null | sed -n 's/.*"id": "\([0-9a-f]*\)".*/\1/p'
}

vdso=$(id_of --vdso)
echo "s,linux-vdso.so.1:,$vdso:,g" >ids
for file in /bin/witnessed /lib/libc.so.6 /fixtures/plugin.so; do
	echo "s,[^ ]*${file##*/}:,$(id_of $file):,g" >>ids
done
probed=uprobe:/bin/witnessed:probed
hooks="tracepoint kprobe"
# Linux 6.1 has no BPF trampolines for the kernel's functions on aarch64.
[ "$(uname -m)" = aarch64 ] || hooks="$hooks fentry"

mkdir -p $pins
# shellcheck disable=SC2086 # The hooks are words.
consume /fixtures/consumer.bpf.o $probed $hooks perf:199 misses
run early call 1
succeeds "load adopts the pins" \
	deltac load /bin/witnessed /lib/libc.so.6 /lib/ld-linux* /fixtures/plugin.so
run signal recurse 20 signal library /fixtures/plugin.so call 2
run orphan orphan call 1
run churn churn call 20
run syscall signal syscall 3
run clock signal clock 500
drain
matches "a walk before the load" "$(cat traces)" "^uprobe $(cat early.pid) not-loaded . [^ ]*:5[0-9a-f]{15}\$"
matches "its miss" "$(grep ^miss traces)" "^miss [0-9]+ $(stat -c '%i 0 %s' /bin/witnessed) "
matches "it is named after the load" \
	"$(grep "^uprobe $(cat early.pid)" traces | cut -d' ' -f5 | tr : ' ' | deltac symbolize --frames -)" " probed\$"
expect signal uprobe 2
expect orphan uprobe 1
expect churn uprobe '[1-9][0-9]'
for hook in $hooks; do
	expect syscall "$hook" 3
done
expect clock perf '[1-9][0-9]*'
matches "samples in the vDSO" "$(cat chosen)" " root . $vdso:"
equal "none of those is cut" "$(grep -E "^perf $(cat clock.pid) [^ ]+ . $vdso:" traces | grep -v ' root ')" ""

# shellcheck disable=SC2086 # The hooks are words.
consume /fixtures/by-id.bpf.o $probed $hooks perf:97
run by-id signal library /fixtures/plugin.so call 2
run syscall-by-id signal syscall 3
run spin-by-id signal spin 500
drain
expect by-id uprobe 2
for hook in $hooks; do
	expect syscall-by-id "$hook" 3
done
expect spin-by-id perf '[1-9][0-9]*'

deltac load /bin/calls
succeeds "the calls' flags, sizes and errors" calls /fixtures/calls.bpf.o $pins
succeeds "the same at -O1" calls /fixtures/calls-O1.bpf.o $pins

# libgcc stops at a trampoline, so its stack is from a run without probes.
run returns recurse 3 signal call 1
cp returns.stack unprobed
consume /fixtures/consumer.bpf.o $probed uretprobe:/bin/witnessed:descend uretprobe:/bin/witnessed:call
run returns recurse 3 signal call 1
succeeds "profile under return probes" deltac profile -o out.folded -F 99 -- witnessed recurse 3 spin 500
matches "it has samples" "$(grep -c ';act;spin [0-9]' out.folded)" '^[1-9]'
equal "their stacks are whole" \
	"$(grep ';act;spin' out.folded | grep -vE '^witnessed;_start;.*;recurse;(descend;){4}next;act')" ""
drain
cp unprobed returns.stack
expect returns uprobe 1
equal "a return probe's first frame is a return address" \
	"$(grep -cE "^uretprobe $(cat returns.pid) root . [0-9a-f]{16}:[0-9a-f]{1,8} " traces.flagged)" 5
equal "an entry probe's is exact" \
	"$(grep -cE "^uprobe $(cat returns.pid) root . [0-9a-f]{16}:40{7}" traces.flagged)" 1

# The example loads the program's file by itself.
succeeds "the example leaks" env LD_LIBRARY_PATH=/lib \
	leaks /fixtures/leaks.bpf.o leaky /fixtures/plugin.so
leaks=$(echo "${output?}" | sed 's/+0x[0-9a-f]*$//' | tr '\n\t' '; ' | sed 's/; / /g' | tr ';' '\n')
matches "a leak from a loop" "$leaks" '^3000 bytes in 3 blocks [^ ]*malloc leak thrice main .* _start$'
matches "one from a library" "$leaks" '^7000 bytes in 1 blocks [^ ]*malloc leak in_plugin plugin main .* _start$'
matches "one from realloc" "$leaks" '^400000 bytes in 1 blocks [^ ]*realloc grown main .* _start$'
matches "only the deepest is not whole" "$leaks" '^1 of [0-9]+ stacks are not whole$'
