# shellcheck shell=sh
# `deltac watch` for the whole system: what runs at its start, and what runs later.

pins=/sys/fs/bpf/deltac/native

# await COMMAND...: gives up if the watcher has ended.
await() {
	until "$@"; do
		kill -0 "$watcher" || {
			cat log
			return 1
		}
		sleep 0.2
	done
}

is_loaded() {
	deltac list | grep -q " $1\$"
}

is_done() {
	grep -qx 'deltac_watch_waiting 0' metrics
}

id_of() {
	deltac info --no-infer --json "$1" 2>/dev/null | sed -n 's/.*"id": "\([0-9a-f]*\)".*/\1/p'
}

# Inference would take long under emulation.
deltac watch --no-infer --time-limit 300 --metrics metrics >log 2>&1 &
watcher=$!
await grep -qs ready log
succeeds "what ran before it" await is_loaded /bin/busybox

cp /fixtures/plugin.so .
witnessed library /tmp/plugin.so call 0 >/dev/null
succeeds "a program that has gone" await is_loaded /bin/witnessed
succeeds "its library" await is_loaded /tmp/plugin.so
await is_done

mkfifo input
consumer /fixtures/consumer.bpf.o $pins witnessed uprobe:/bin/witnessed:probed <input >traces &
consumer=$!
exec 3<>input
await grep -qs drained traces
kill -9 $watcher
wait $watcher 2>/dev/null || true
witnessed library /tmp/plugin.so call 1 >libgcc
exec 3>&-
wait $consumer
for file in /bin/witnessed /lib/libc.so.6 /tmp/plugin.so; do
	sed -i "s,[^ ]*${file##*/}:,$(id_of $file):,g" libgcc
done
matches "after its death, a stack is libgcc's" "$(cat traces)" "^uprobe .* root .* $(xargs <libgcc)\$"
equal "it warned of nothing" "$(grep -v ': ready, with' log)" ""

rm log
deltac watch --no-infer --time-limit 300 >log 2>&1 &
watcher=$!
await grep -qs ready log
succeeds "destroy" deltac unload --destroy
status=0
wait $watcher || status=$?
equal "that ends the next watcher" "$status $(grep -c destroyed log)" "1 1"
