# shellcheck shell=sh disable=SC2154
# The vDSO has true rules at every step, although on aarch64 it has no CFI.

succeeds "no rule is wrong" deltac audit --run --long --max-steps 200000 -- clocks
rows=$(echo "$output" | grep vdso)
matches "its steps are checked" "$rows" '^ *[1-9][0-9]* +0 +0 +0 .*clock_gettime'
equal "none lacks a rule" "$(echo "$rows" | awk '$3 != 0')" ""

if [ "$(uname -m)" = aarch64 ]; then
	succeeds "build" deltac build --vdso
	matches "its rules are inferred" "$output" '[0-9]% inferred'
fi
