# shellcheck shell=sh
# Usage: scripts/test-guests MACHINE bench/rcu-waits.sh
# Time a load of 1,000 small files on Linux 6.1. With expedited RCU the time is nearly all
# emulation, so the difference is what the loader spends waiting for grace periods.

copies /fixtures/frames 1000 files
deltac build -q files
for expedited in 1 0 1 0; do
	echo $expedited >/sys/kernel/rcu_expedited
	/bin/time -f "rcu_expedited=$expedited: %e s, of which %U user and %S system" deltac load -q
	matches "all are loaded" "$(deltac list | head -n 1)" ": 1000 files"
	deltac unload -q --destroy
	# The kernel frees the maps in the background.
	sleep 2
done
echo 1 >/sys/kernel/rcu_expedited
