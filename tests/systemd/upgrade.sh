# shellcheck shell=sh
# A system that has booted with the last release's package, and is upgraded in place.

# shellcheck source=tests/systemd/common.sh
. /opt/common.sh

is_idle() {
	grep -qx 'deltac_watch_waiting 0' /run/deltac/watch.prom
}

equal "the old watcher runs" "$(deltac --version) $(property ActiveState)" "deltac 0.2.0 active"
as_nobody /tmp/before
succeeds "it loads a library" await sh -c 'deltac list --layout native | grep -q /tmp/before/plugin.so'
succeeds "it saves its blobs" await is_idle
deltac build --quiet /opt/plugin.so
find /var/cache/deltac -name '*.deltac' -exec cp -t . {} +
deltac dump --long /opt/plugin.so >rules
old_watcher=$(property MainPID)

succeeds "the upgrade" dpkg --install /deltac.deb
succeeds "a new watcher runs" await is_in_state "active 0"
exits 1 "the old one has gone" kill -0 "$old_watcher"
equal "it is this release's" "$(readlink "/proc/$(property MainPID)/exe")" /usr/bin/deltac
equal "no unit has failed" "$(systemctl list-units --failed --no-legend 'deltac*' 2>&1)" ""
succeeds "what was running is loaded again" await is_loaded '.*/systemd/systemd'
succeeds "the old blobs open" deltac validate --quiet ./*.deltac
equal "with the same rules" "$(deltac dump --long "$(deltac id /opt/plugin.so | cut -c -16).deltac")" "$(cat rules)"
as_nobody /tmp/after
succeeds "a new library is loaded" await is_loaded /tmp/after/plugin.so
succeeds "all is done" await is_idle
matches "no file has failed" "$(cat /run/deltac/watch.prom)" '^deltac_watch_failures_total 0$'
check_trace /tmp/after/plugin.so
