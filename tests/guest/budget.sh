# shellcheck shell=sh
# What the walk leaves to its caller under this kernel's verifier, as docs/performance.md has it.

accepted() {
	budget /fixtures/budget.bpf.o "$1" | cut -d' ' -f1 | sed "s/_[a-z]*_[0-9]*\$//" | sort | xargs
}

equal "400 bytes of stack" "$(accepted '[st]*_bytes_400')" "stack stackid trace trace_id"
equal "5 call frames" "$(accepted '[st]*_frames_5')" "stack stackid trace trace_id"
equal "336 bytes with interpreters" "$(accepted interpreted_bytes_336)" interpreted
equal "3 call frames with interpreters" "$(accepted interpreted_frames_3)" interpreted
