# shellcheck shell=sh
# Loaders that are killed on entering a bpf call. The next command has to repair what they left.

# calls_of ARGS...: the bpf calls that deltac's first thread makes.
calls_of() {
	strace -o trace -e trace=bpf deltac "$@"
	grep -c '^bpf' trace
}

# killed_at CALL ARGS...
killed_at() {
	call=$1
	shift
	exits 137 "$1 is killed at call $call" \
		strace -o trace -e trace=bpf -e "inject=bpf:signal=KILL:when=$call" deltac "$@"
}

deltac build -q /fixtures/frames -o frames.deltac
deltac build -q /bin/idle -o idle.deltac

# otel-2026 makes the same calls as otel-2024.
for subject in otel-2024 native; do
	pins=/sys/fs/bpf/$subject
	set -- -q --layout "$subject" --pin-dir "$pins"

	killed_at $(($(calls_of load "$@" --pin-dir "$pins-trial" frames.deltac) / 2)) \
		load "$@" frames.deltac
	succeeds "half-made pins are completed" deltac load "$@" frames.deltac
	entries=$(table_entries "$pins")

	# The calls that change the maps are a command's last.
	load_calls=$(calls_of load "$@" idle.deltac)
	unload_calls=$(calls_of unload "$@" idle.deltac)
	killed_at $((load_calls - 1)) load "$@" idle.deltac
	succeeds "load repairs" deltac load "$@" idle.deltac
	succeeds "both files are right" deltac validate --pin-dir "$pins" ./*.deltac

	killed_at $((unload_calls - 2)) unload "$@" idle.deltac
	succeeds "load repairs" deltac load "$@" frames.deltac
	equal "nothing of the unloaded file is left" "$(table_entries "$pins")" "$entries"
	succeeds "the first file is still right" deltac validate --pin-dir "$pins" frames.deltac
done
