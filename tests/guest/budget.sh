# shellcheck shell=sh
# What the walk leaves to its caller under this kernel's verifier, as docs/performance.md has it.

accepted() {
	budget /fixtures/budget.bpf.o "$1" | cut -d' ' -f1 | sed "s/_[a-z]*_[0-9]*\$//" | sort | xargs
}

equal "400 bytes of stack" "$(accepted '[st]*_bytes_400')" "stack stackid trace trace_id"
equal "4 call frames" "$(accepted '[st]*_frames_4')" "stack stackid trace trace_id"
budget /fixtures/budget.bpf.o 'i*'
budget /fixtures/budget.bpf.o 's*_[bf]*_[1356]*'
