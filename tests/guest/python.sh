# shellcheck shell=sh
# The verifier takes the walk over Python's frames, and they are those that Python itself sees.

program=$(echo /usr/bin/python3.[0-9][0-9])
python="$program -IS /fixtures/guest.py"

# Of folded stacks.
only_python() {
	tr ';' '\n' | sed -n 's/_\[py\]$//p' | paste -sd';'
}

# Of the lines of `stack` and `symbolize`, which begin with the innermost.
as_folded() {
	sed -En 's,^(0x[^ ]*)? +([^ ]+) at (.*/)?([^/]+):[0-9]+ \[py\]$,\2 (\4),p' | tac | paste -sd';'
}

# shellcheck disable=SC2086 # The command has several words.
succeeds "profile" deltac profile -o out.folded --probe /lib/libc.so.6:getppid -- $python
expected=$(echo "${output?}" | grep '^_bootstrap ')
equal "its frames are Python's own" "$(only_python <out.folded)" "$expected"
matches "native frames lie between them" "$(cat out.folded)" \
	'generate \(guest.py\)_\[py\];.*;_PyEval_EvalFrameDefault;point \(guest.py\)_\[py\];.*;getppid 1$'

mkfifo input ready
$python wait <input >ready &
pid=$!
exec 3<>input
await_line ready
succeeds "stack" deltac stack $pid
equal "each thread has its own frames" "$(echo "$output" | as_folded | sed 's/;<module>.*//')" \
	"$expected"
exec 3>&-
wait $pid

deltac load -q "$program" /lib/libc.so.6
consumer /fixtures/interpreted.bpf.o /sys/fs/bpf/deltac/native "${program##*/}" \
	uprobe:/lib/libc.so.6:getppid <input >traces &
consumer=$!
exec 3<>input
until grep -qs drained traces; do
	kill -0 $consumer
	sleep 0.1
done
$python >/dev/null
exec 3>&-
wait $consumer
matches "deltac_trace reaches the root" "$(cat traces)" "^uprobe [0-9]+ root "
equal "with the same frames" \
	"$(tr ' ' '\n' <traces | sed -n 's/:/ /p' | deltac symbolize --frames - | as_folded)" "$expected"
