# shellcheck shell=sh disable=SC3045
# More files than the process may have descriptors.

count=150
ulimit -n 128
copies /fixtures/frames $count files
deltac build -q files
deltac build -q files/1 -o first.deltac
deltac build -q files/$count -o last.deltac

all_layouts=$(layouts)
for subject in $all_layouts; do
	pins=/sys/fs/bpf/$subject

	deltac load -q --layout "$subject" --pin-dir "$pins" first.deltac
	entries_each=$(table_entries "$pins")
	succeeds "load" deltac load -q --pin-dir "$pins"
	matches "list" "$(deltac list --pin-dir "$pins" | head -n 1)" ": $count files"
	equal "the kernel holds them all" "$(table_entries "$pins")" $((count * entries_each))
	[ "$subject" != native ] ||
		equal "their inodes and the vDSO" "$(pinned count "$pins/deltac_inodes")" $((count + 1))
	succeeds "validate" deltac validate --pin-dir "$pins" first.deltac last.deltac
	succeeds "unload --all" deltac unload -q --pin-dir "$pins" --all
	equal "nothing is left" "$(pinned count "$pins"/*)" 0
done
