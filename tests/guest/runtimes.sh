# shellcheck shell=sh disable=SC2046,SC2086 # Commands and lists have several words.
# The verifier takes the walk over each runtime's frames, and they are those that it sees itself.

# Of folded stacks.
only_interpreted() {
	tr ';' '\n' | sed -n "s/_\[$mark\]\$//p" | paste -sd';'
}

# Of the lines of `stack` and `symbolize`, which begin with the innermost.
as_folded() {
	sed -En "s,(:[0-9]+)? \[$mark\]\$,,;T;s,^(0x[^ ]*)? +(.+) at (.*/)?([^/]+)\$,\2 (\4),p" |
		tac | paste -sd';'
}

check_profile() {
	succeeds "$name: profile" deltac profile -o out.folded --probe /lib/libc.so.6:getppid -- $command
	expected=$(echo "${output?}" | sed -n 's/^stack //p')
	matches "$name: it has printed its stack" "$expected" ';'
	equal "$name: the frames are its own" "$(only_interpreted <out.folded)" "$expected"
	matches "$name: native frames lie between them" "$(cat out.folded)" "$between.*getppid 1$"
}

check_stack() {
	$command wait <input >ready &
	pid=$!
	exec 3<>input
	waiting=$(head -n 1 ready | sed 's/^stack //')
	matches "$name: it waits under its stack" "$waiting" ';'
	# It is in read or in ppoll, on either machine.
	until grep -qE '^(0 0x0|63 0x0|271|73) ' /proc/$pid/task/*/syscall; do
		kill -0 $pid
		sleep 0.1
	done
	succeeds "$name: stack" deltac stack $pid
	equal "$name: one thread has those frames" "$(echo "$output" | as_folded |
		grep -oF "$waiting")" "$waiting"
	exec 3>&-
	wait $pid
}

check_trace() {
	deltac load -q "$program" $(LD_TRACE_LOADED_OBJECTS=1 "$program" | grep -o ' /[^ ]*') \
		$(cd / && for file in ${files?}; do echo "/$file"; done | grep '\.so$')
	: >traces
	consumer /fixtures/interpreted.bpf.o /sys/fs/bpf/deltac/native "${program##*/}" \
		uprobe:/lib/libc.so.6:getppid <input >traces &
	consumer=$!
	exec 3<>input
	until grep -qs drained traces; do
		kill -0 $consumer
		sleep 0.1
	done
	$command >/dev/null
	exec 3>&-
	wait $consumer
	matches "$name: deltac_trace reaches the root" "$(cat traces)" "^uprobe [0-9]+ root "
	equal "$name: with the same frames" \
		"$(tr ' ' '\n' <traces | sed -n 's/:/ /p' | deltac symbolize --frames - | as_folded)" "$expected"
}

mkfifo input ready
for folder in /fixtures/runtimes/*; do
	name=${folder##*/}
	cp "$folder"/* .
	# shellcheck source=tests/python/guest.conf
	. ./guest.conf
	program=$(ls /$program)
	command="$program $arguments"
	check_profile
	check_stack
	check_trace
done
