# shellcheck shell=sh
# What every guest test can call. A failed assertion is counted and the test goes on; any other
# command that fails ends it.

# Named in each result; set it in a loop.
subject=

# report ok|"not ok" NAME [DETAILS]
report() {
	: >/tmp/.asserted
	echo "$1 - ${0##*/}: ${subject:+$subject: }$2"
	[ "$1" = ok ] || printf '%s\n' "$3" | tail -n 20 | sed 's/^/    /'
}

# exits STATUS NAME COMMAND...: leaves all that the command printed in $output.
exits() {
	wanted_status=$1 case_name=$2 status=0
	shift 2
	output=$({ "$@" || exit; } 2>&1) || status=$?
	if [ "$status" = "$wanted_status" ]; then
		report ok "$case_name"
	else
		report "not ok" "$case_name" "$output
status $status from: $*"
	fi
}

# succeeds NAME COMMAND...
succeeds() {
	exits 0 "$@"
}

# equal NAME GOT WANTED
equal() {
	if [ "$2" = "$3" ]; then
		report ok "$1"
	else
		report "not ok" "$1" "got '$2', wanted '$3'"
	fi
}

# matches NAME TEXT REGEX
matches() {
	if printf '%s\n' "$2" | grep -qE -- "$3"; then
		report ok "$1"
	else
		report "not ok" "$1" "$2
no line matches: $3"
	fi
}

# await_line FIFO: in a process of its own, since any job's SIGCHLD interrupts the shell's open of a
# FIFO. For that reason the tests open one for writing with <>, which never blocks.
await_line() {
	head -n 1 "$1" | grep -q ''
}

# start_ready COMMAND...: runs it as the job $!, and returns once it has printed a line.
start_ready() {
	mkfifo ready
	"$@" >ready &
	await_line ready
	rm ready
}

finish() {
	[ -e /tmp/.asserted ] || report "not ok" "asserts nothing" ""
}

# The layouts that `deltac load --help` names.
layouts() {
	deltac load --help | awk '/^ +-/ { wanted = /--layout=/ } wanted' |
		sed 's/.*--layout=LAYOUT//; s/([^)]*)//g; s/,/ /g; s/ or\b/ /' | xargs | grep .
}

# table_entries PIN_DIR: the kernel's own count of pages, inner maps and file records.
table_entries() {
	find "$1" -maxdepth 1 -type f ! -name 'deltac_inode*' -exec pinned count {} +
}
