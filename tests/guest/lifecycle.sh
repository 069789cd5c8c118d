# shellcheck shell=sh
# load, validate, list and unload, in each layout.

deltac build -q /lib/libc.so.6 -o libc.deltac
deltac build -q /fixtures/frames -o frames.deltac
succeeds "libc's blob agrees with libdw" deltac validate --against /lib/libc.so.6 libc.deltac

all_layouts=$(layouts)
for subject in $all_layouts; do
	pins=/sys/fs/bpf/$subject

	succeeds "load" deltac load --layout "$subject" --pin-dir "$pins" libc.deltac /fixtures/frames
	succeeds "validate" deltac validate --pin-dir "$pins" libc.deltac frames.deltac
	matches "libc is read back" "${output?}" 'kernel: [1-9][0-9]{5,} bytes exact.* 0 wrong'
	matches "list" "$(deltac list --pin-dir "$pins")" "\($subject, $(uname -m)\): 2 files"

	entries=$(table_entries "$pins")
	succeeds "load again" deltac load --pin-dir "$pins" libc.deltac frames.deltac
	equal "nothing is added" "$(table_entries "$pins")" "$entries"

	succeeds "unload one" deltac unload --pin-dir "$pins" /lib/libc.so.6
	exits 1 "it is gone" deltac validate --pin-dir "$pins" libc.deltac
	succeeds "the other stays" deltac validate --pin-dir "$pins" frames.deltac

	succeeds "unload --all" deltac unload --pin-dir "$pins" --all
	equal "nothing is left" "$(table_entries "$pins")" 0
	succeeds "unload --destroy" deltac unload --pin-dir "$pins" --destroy
	equal "no pin is left" "$(find /sys/fs/bpf -path "$pins/*" -type f)" ""
done
