# shellcheck shell=sh
# The verifier takes the unwinder, and its stacks are right, in each layout.

# The stack of deep up to its handler. The guest's C library has only its exported names.
libc='([^;]+;)'
deep="deep;_start;$libc{2}main;(descend;){100}$libc{1,3}compare;$libc{2,4}handler"

# expect NAME MARK STACK: some stacks match MARK, and all of those are STACK.
expect() {
	matches "$1: there are samples" "$(grep -cE "$2" out.folded)" '^[1-9]'
	equal "$1: the frames are exact" \
		"$(grep -E "$2" out.folded | grep -vE "^$3 [0-9]+\$" | sed -E 's/(descend;)+/.../')" ""
}

profile() {
	succeeds "profile $*" deltac profile -o out.folded --layout "$subject" "$@"
}

all_layouts=$(layouts)
for subject in $all_layouts; do
	# Once the process is registered, nothing is left to user space.
	start_ready deep call 0 alternate
	pid=$!
	profile --json --pid $pid --probe /bin/deep:probed --duration 0.5
	kill $pid
	matches "the kernel unwinds alone" "${output?}" '"finished_in_user_space": ?0,'
	expect "--pid --probe" . "$deep;call;probed"
done

subject=native
profile --probe /bin/deep:probed -- \
	taskset 1 sh -c 'deep call 2 & deep call 6 & deep call 12 & wait'
matches "each call of each child" "$(cat out.folded)" "^$deep;call;probed 20\$"
profile --probe /bin/deep:probed -- \
	taskset 1 sh -c 'sh -c "for i in 1 2 3; do /bin/true; done; sleep 1; exec deep call 2"; :'
matches "a child that has outlived its own" "$(cat out.folded)" "^$deep;call;probed 2\$"

profile -F 99 -- deep syscall 1000
expect "in a system call" 'read_zeros;.*read_\[k\]' "$deep;read_zeros;[^;]*read(;[^;]+_\[k\])+"

# One process runs already, the other has signed return addresses and starts later.
deep spin >/dev/null &
pid=$!
deltac profile --json -F 49 --all --duration 120 -o out.folded >report &
profiler=$!
until grep -q perf_event /proc/$profiler/maps; do
	sleep 0.2
	kill -0 $profiler
done
deep-signed spin 1500 >/dev/null
kill -INT $profiler
wait $profiler
kill $pid
expect "--all, a process from before" '^deep;.*spin [0-9]' "$deep;spin"
expect "--all, a new process" '^deep-signed;.*spin [0-9]' "deep-signed${deep#deep};spin"
matches "--all: nothing is dropped" "$(cat report)" '"dropped": 0,.*"cut_copies": 0,'
matches "--all: the kernel reaches roots" "$(tr -d ' \n' <report)" '"kernel_ends":\{"root":[1-9]'
