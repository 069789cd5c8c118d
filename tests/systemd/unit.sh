# shellcheck shell=sh
# deltac-watch.service on a system that has only installed the package, and has booted.

# shellcheck source=tests/systemd/common.sh
. /opt/common.sh

equal "it has started at boot" "$(property ActiveState) $(property Type)" "active notify"
equal "so has deltac.service" "$(systemctl is-active deltac)" active
equal "and both fill one set of pins" "$(echo /sys/fs/bpf/deltac/*)" /sys/fs/bpf/deltac/native
succeeds "systemd is loaded" is_loaded '.*/systemd/systemd'
matches "its sandbox is on" "$(cat "/proc/$(property MainPID)/status")" "^Seccomp:.2"
for folder in /tmp/private /home/private /dev/shm/private; do
	as_nobody $folder
	succeeds "a library in $folder" await is_loaded $folder/plugin.so
done
succeeds "a service with a sandbox" await is_loaded '.*/systemd-journald'
succeeds "inference is done" await grep -qx 'deltac_watch_waiting 0' /run/deltac/watch.prom
matches "blobs are saved" "$(ls /var/cache/deltac/watched/uid-65534)" '\.deltac$'
matches "no file has failed" "$(cat /run/deltac/watch.prom)" '^deltac_watch_failures_total 0$'

check_trace /tmp/private/plugin.so

{ cat /opt/plugin.so && echo served; } >/opt/served.so
deltac build --quiet --store /srv/blobs /opt/served.so
echo 127.0.0.1 blobs.test >>/etc/hosts
echo 'server { listen 127.0.0.1:443 ssl; root /srv; ssl_certificate /opt/certificate.pem;
	ssl_certificate_key /opt/key.pem; }' >/etc/nginx/sites-enabled/default
systemctl restart nginx
cat >>/etc/deltac.conf <<EOF
WATCH_OPTIONS="--max-memory 64M"
DELTAC_URLS=https://blobs.test/blobs
DELTAC_TIMEOUT=10
CURL_CA_BUNDLE=/opt/certificate.pem
EOF
systemctl kill --signal=KILL --kill-whom=main $unit
succeeds "it is restarted after SIGKILL" await is_in_state "active 1"
matches "with the options of deltac.conf" "$(deltac list)" "alive.* 67108864"
/opt/witnessed library /opt/served.so call 1 >/dev/null
succeeds "its sandbox lets it fetch over TLS, from a server with a name" \
	await grep -qx 'deltac_watch_fetches_total 1' /run/deltac/watch.prom
succeeds "destroy" deltac unload --destroy
succeeds "that ends it" await is_in_state "failed 1"
sleep 2
succeeds "for good" is_in_state "failed 1"
succeeds "it can be started again" systemctl start $unit
succeeds "removing the package" dpkg --remove deltac
equal "that stops it" "$(property ActiveState)" inactive
succeeds "and leaves the pins" test -e /sys/fs/bpf/deltac/native/deltac_tables
