# shellcheck shell=sh
# shellcheck disable=SC2034 # assert.sh reads $subject.
# profile --off-cpu and --cgroup, which use events of whole CPUs.

profile() {
	succeeds "profile $*" deltac profile -o out.folded "$@"
}

# weight PATTERN: of the stacks that match.
weight() {
	awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { print sum + 0 }' out.folded
}

subject=--off-cpu
profile --off-cpu -- sh -c 'exec blocked 300 700 >took'
read -r napped contended <took
for wait in "nap;.*nanosleep 150000 $napped" "contend;.*futex 350000 $contended"; do
	# shellcheck disable=SC2086 # It has three words.
	set -f -- $wait
	found=$(weight "^blocked;_start;.*;main;$1")
	succeeds "$1 has its time" test "$2" -le "$found" -a "$found" -le "$3"
done
equal "the tracepoint's own frames are left out" "$(grep 'bpf.*_\[k\]' out.folded)" ""

subject=--cgroup
exits 1 "without the file system" deltac profile --cgroup web
matches "it says so" "${output?}" "no cgroup file system"
top=$PWD/cgroups
container=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
mkdir "$top"
mount -t cgroup2 none "$top"
mkdir -p "$top/system.slice/web.service/worker" "$top/docker-$container.scope" "$top/a/idle" \
	"$top/b/idle"
start_ready deep spin
pid=$!
inside=$pid
start_ready deep-signed spin
pid=$!
outside=$pid
trap 'kill $inside $outside; wait; umount $top' EXIT
echo $inside >"$top/system.slice/web.service/worker/cgroup.procs"
echo $outside >"$top/docker-$container.scope/cgroup.procs"
for case in web:deep 0123456789AB:deep-signed; do
	profile -F 49 -d 1 --cgroup "${case%:*}"
	equal "only its process" "$(cut -d';' -f1,2 out.folded | sort -u)" "${case#*:};_start"
done
exits 1 "a name that two have" deltac profile --cgroup idle
matches "both are named" "$output" "a/idle or .*b/idle|b/idle or .*a/idle"

subject="a process that joins an empty cgroup"
deltac profile -F 49 -d 120 --cgroup a/idle -o out.folded >/dev/null &
profiler=$!
until grep -qE 'ep_poll|epoll' /proc/$profiler/wchan; do
	sleep 0.2
done
sh -c 'echo $$ >"$1"; exec deep spin 700' sh "$top/a/idle/cgroup.procs" >/dev/null
kill -INT $profiler
wait $profiler
matches "it is sampled" "$(cat out.folded)" '^deep;_start;.*;handler;spin [0-9]'
equal "the others are not" "$(weight ^deep-signed)" 0
