# shellcheck shell=sh disable=SC2154
# deltac audit --run, on sound programs and on false CFI.
# The host's own tests cover the other machine, and an emulated step takes milliseconds.
# not on: x86_64

# row FUNCTION: its counts in $output: right, wrong, without a rule, unchecked.
row() {
	echo "$output" | awk -v name="$1" '$5 == name { print $1, $2, $3, $4 }'
}

# In one run, since the C library's start-up takes most of the steps.
succeeds "no rule is wrong" deltac audit --run --long --max-steps 100000 -- flows call tail-call \
	longjmp exclusive-store signal sigtrap alternate-stack fault thread fork swapcontext \
	generated-code exec
equal "the program succeeds" "$(echo "$output" | grep warning)" ""
matches "its calls are checked" "$(row landed)" '^[1-9][0-9]* 0 0 0$'

exits 1 "a short frame" deltac audit --run --no-infer --max-steps 100000 -- claims short_frame
equal "its function is named" "$(row short_frame)" "5 1 0 0"
matches "its fault is told" "$output" "from eh_frame: the CFA is 8 bytes too low"
exits 1 "a forgotten frame pointer" deltac audit --run --no-infer --max-steps 100000 -- claims forgets_fp
equal "that function is named" "$(row forgets_fp)" "3 3 0 0"

succeeds "with repairs" deltac audit --run --long --thorough --max-steps 100000 -- claims forgets_fp
equal "that function is right" "$(row forgets_fp)" "6 0 0 0"

# The PLT pushes 16 bytes before it jumps to ld.so's resolver, whose CFI in glibc leaves them out.
succeeds "lazy binding" deltac audit --run --long --max-steps 30000 -- /fixtures/lazy
equal "that program runs to its end" "$(echo "$output" | grep warning)" ""
