# shellcheck shell=sh
# load --pid, of a program that has been deleted, and its entries in a consumer's trie.

# start_of PATTERN: where the first line of the process's maps that matches begins.
start_of() {
	grep -m1 -E "$1" "/proc/$pid/maps" | cut -d- -f1 | sed 's/^0*//'
}

# key_of FILE: the first half of its ID, from the definition.
key_of() {
	size=$(printf %016x "$(stat -Lc %s "$1")")
	{ head -c 4096 "$1" && tail -c 4096 "$1" && echo "$size" | xxd -r -p; } | sha256sum | cut -c-16
}

cp /bin/idle doomed
start_ready ./doomed
pid=$!
trap 'kill $pid' EXIT
rm doomed
deltac build -q /bin/idle -o idle.deltac
deltac build -q /lib/libc.so.6 -o libc.deltac

all_layouts=$(layouts)
for subject in $all_layouts; do
	pins=/sys/fs/bpf/$subject trie=/sys/fs/bpf/trie-$subject
	pinned make-trie "$trie"

	succeeds "load --pid" \
		deltac load --layout "$subject" --pin-dir "$pins" --pid "$pid" --pid-map "$trie"
	matches "the vDSO is loaded" "$(deltac list --pin-dir "$pins")" vdso
	succeeds "validate" deltac validate --pin-dir "$pins" idle.deltac libc.deltac
	equal "the program's key and bias" "$(pinned find "$trie" "$pid" "$(start_of 'r-xp.*doomed')")" \
		"$(key_of /bin/idle) $(start_of doomed)"
	equal "libc's key and bias" "$(pinned find "$trie" "$pid" "$(start_of 'r-xp.*libc.so')")" \
		"$(key_of /lib/libc.so.6) $(start_of libc.so)"
	equal "the dummy entry" "$(pinned find "$trie" "$pid" 0)" "0000000000000000 0"
	exits 1 "the stack has no entry" pinned find "$trie" "$pid" "$(start_of stack)"
done
