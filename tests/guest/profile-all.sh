# shellcheck shell=sh
# shellcheck disable=SC2034 # assert.sh reads $subject.
# profile on a busy host: ended processes, lost records, a crowd, offline CPUs.

# await COMMAND...: polls for as long as the profiler runs.
await() {
	until "$@"; do
		kill -0 $profiler
		sleep 0.2
	done
}

rings() {
	grep -c perf_event /proc/$profiler/maps
}

is_sampling() {
	grep -qE 'ep_poll|epoll' /proc/$profiler/wchan
}

start() {
	deltac profile --json -o out.folded --duration 120 "$@" >report 2>warnings &
	profiler=$!
	await is_sampling
}

finish_profile() {
	kill -INT $profiler
	wait $profiler
}

holds_it() {
	{
		ls -l /proc/$profiler/fd 2>&1 || true
		cat /proc/$profiler/maps
	} | grep -q /tmp/brief
}

has_let_go() {
	! holds_it
}

subject="a file of an ended process"
cp /bin/witnessed brief
start --all -F 49
./brief recurse 3 spin 1500 >/dev/null
succeeds "it is held at first" holds_it
await has_let_go
rm brief
finish_profile
matches "its frames are named" "$(cat out.folded)" '^brief;_start;.*;main;next;recurse;(descend;){4}next;act;spin [0-9]'

# While the profiler is stopped, the records of `flood` fill the ring, and that of dlopen is lost.
subject="lost records"
mkfifo input output
taskset 1 witnessed each flood 10000 library /fixtures/plugin.so each spin 1000 <input >output &
pid=$!
exec 3>input 4<output
read -r _ <&4
start --pid $pid -F 49
kill -STOP $profiler
echo >&3
read -r _ <&4
kill -CONT $profiler
echo >&3
read -r _ <&4
read -r _ <&4
# The kernel reports a loss only with its next record, which is this exit.
kill $pid
wait $profiler
matches "some were lost" "$(tail -n 1 report)" '"lost_records": [1-9]'
matches "the library is found" "$(cat out.folded)" ';through;plugin;next;each;next;act;spin [0-9]'
equal "in every sample" "$(grep ';spin [0-9]' out.folded | grep -v '^witnessed;_start;.*;plugin;')" ""

subject="a crowd's child"
exec 3>&- 4<&-
witnessed crowd 150 each child spin 500 <input >output &
pid=$!
exec 3>input 4<output
read -r _ <&4
start --pid $pid -F 49
echo >&3
read -r _ <&4
read -r _ <&4
kill $pid
wait $profiler
matches "it is sampled" "$(cat out.folded)" '^witnessed;_start;.*;crowd;.*;child;next;act;spin [0-9]'

subject="an offline CPU"
witnessed sleep 0 >/dev/null &
pid=$!
echo 0 >/sys/devices/system/cpu/cpu1/online
trap 'kill $pid; echo 1 >/sys/devices/system/cpu/cpu1/online' EXIT
for option in --all --pid=$pid; do
	start "$option"
	equal "$option opens one ring" "$(rings)" 1
	finish_profile
done
