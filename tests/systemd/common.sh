# shellcheck shell=sh
# What the tests under systemd share.

unit=deltac-watch.service
trap 'journalctl --no-pager -o cat -u $unit' EXIT

property() {
	systemctl show --value -p "$1" $unit
}

# await COMMAND...: for up to two minutes.
await() {
	for _ in $(seq 240); do
		! "$@" || return 0
		sleep 0.5
	done
	return 1
}

is_loaded() {
	deltac list | grep -q "^[0-9a-f]\{16\} .* $1\$"
}

is_in_state() {
	[ "$(property ActiveState) $(property NRestarts)" = "$1" ]
}

# as_nobody FOLDER: runs a new library in a folder that only its owner may enter.
as_nobody() {
	mkdir -m 700 "$1"
	{ cat /opt/plugin.so && echo "$1"; } >"$1/plugin.so"
	chown -R nobody "$1"
	setpriv --reuid=nobody /opt/witnessed library "$1/plugin.so" call 1 >/dev/null
}

# check_trace LIBRARY: through that, a BPF program of this release gets libgcc's stack.
check_trace() {
	mkfifo input
	/opt/consumer /opt/consumer.bpf.o /sys/fs/bpf/deltac/native witnessed \
		uprobe:/opt/witnessed:probed <input >traces &
	exec 3>input
	await grep -qs drained traces
	/opt/witnessed library "$1" call 1 >libgcc
	exec 3>&-
	wait $!
	equal "a consumer gets a whole stack" "$(awk '$1 == "uprobe" { print $3, NF - 6 }' traces)" \
		"root $(wc -w <libgcc)"
}

echo
