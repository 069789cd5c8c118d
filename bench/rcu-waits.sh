# shellcheck shell=sh
# Usage: scripts/test-guests MACHINE bench/rcu-waits.sh
# Time a load of 1,000 small files on Linux 6.1. With expedited RCU the time is nearly all
# emulation. The idle time bounds what the loader spends waiting for grace periods.

copies /fixtures/frames 1000 files
deltac build -q files
for expedited in 1 0 1 0; do
	echo $expedited >/sys/kernel/rcu_expedited
	before=$(cat /proc/uptime)
	deltac load -q
	echo "$expedited $(nproc) $before $(cat /proc/uptime)" | awk '{
		printf "rcu_expedited=%d: %.2f s, each CPU idle for %.2f s\n", $1, $5 - $3, ($6 - $4) / $2
	}'
	matches "all are loaded" "$(deltac list | head -n 1)" ": 1000 files"
	deltac unload -q --destroy
	# The kernel frees the maps in the background.
	sleep 2
done
echo 1 >/sys/kernel/rcu_expedited
