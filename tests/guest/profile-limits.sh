# shellcheck shell=sh
# profile gives the right counts at the kernel's limits, or says why it cannot.

# number KEY: its value in the JSON in $output.
number() {
	echo "${output?}" | sed -n "s/.*\"$1\": \([0-9]*\).*/\1/p"
}

# calls: the samples of out.folded whose leaf was called by call().
calls() {
	awk '/;main;call;[^;]*$/ { sum += $NF } END { print sum + 0 }' out.folded
}

# set_max_stack FRAMES: the kernel refuses this with EBUSY while a BPF program that takes kernel
# stacks exists, and it frees the last profile's program some time after that has exited.
set_max_stack() {
	for _ in $(seq 300); do
		{ echo "$1" >/proc/sys/kernel/perf_event_max_stack; } 2>/dev/null && return
		sleep 0.1
	done
	echo "$1" >/proc/sys/kernel/perf_event_max_stack
}

for subject in /bin/indirect:tabled /lib/libc.so.6:strlen /lib/libc.so.6:memset; do
	succeeds "--probe on an IFUNC" \
		deltac profile -q -o out.folded --probe "$subject" -- indirect "${subject#*:}" 40
	equal "each call counts, without a warning" "$(calls)$output" 40
done

subject=setuid
cp /bin/deep deep
chown 65534 deep
chmod 4755 deep
succeeds "profile" deltac profile --json -F 49 -o out.folded -- ./deep spin 1500
equal "the exec is counted" "$(number privileged_execs)" 1
matches "it is sampled again" "$(cat out.folded)" '^deep;_start;.*;spin [0-9]+$'

subject=perf_event_max_stack
set_max_stack 3
succeeds "profile" deltac profile --json -F 49 -o out.folded -- deep syscall 1000
set_max_stack 127
matches "it warns" "$output" 'limit of 3 frames.*raise kernel.perf_event_max_stack'
equal "each cut stack is marked" "$(number cut_kernel_stacks)" \
	"$(awk '/;\[truncated\]_\[k\](;[^;]+_\[k\]){3} / { sum += $NF } END { print sum }' out.folded)"

subject=perf_event_max_sample_rate
setting=/proc/sys/kernel/perf_event_max_sample_rate
former=$(cat $setting)
echo 100 >$setting
succeeds "profile" deltac profile --json -F 5000 -- deep spin 300
matches "it warns" "$output" 'sampling at 50 Hz.*max_sample_rate is 100'
equal "the frequency is the one that was used" "$(number frequency)" 50
echo "$former" >$setting
succeeds "a limit that falls meanwhile" \
	deltac profile --json -F 499 -- sh -c "echo 1 >$setting; exec deep spin 500"
echo "$former" >$setting
matches "it warns" "$output" 'the kernel throttled sampling [1-9]'
matches "JSON counts it" "$(number throttled)" '^[1-9]'

subject=hotplug
online=/sys/devices/system/cpu/cpu1/online
for state in 0 1; do
	echo $state >$online
	succeeds "profile" deltac profile -q -F 49 -o out.folded -- \
		sh -c "echo 0 >$online; echo 1 >$online; exec taskset 2 deep spin 1500"
	matches "a CPU that came online is sampled" "$(cat out.folded)" '^deep;_start;.*;spin [0-9]+$'
done
