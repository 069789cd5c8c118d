# shellcheck shell=sh
# A thread's span, under each TLS model and C library: in a BPF program, and in a profile.

pins=/sys/fs/bpf/deltac/native

# The consumer prints a span as four little-endian words, and nothing where there is none.
a='a7a6a5a4a3a2a1a0:afaeadacabaaa9a8 b7b6b5b4b3b2b1b0'
b='1716151413121110:1f1e1d1c1b1a1918 2726252423222120'
expected="|$a:0||$a:bfbebdbcbbbab9b8|||||$b:0||$b:2f2e2d2c2b2a2928||||"

deltac load -q --no-infer /fixtures/spans/*/*
for program in /fixtures/spans/*/opens /fixtures/spans/*/own; do
	rm -f input traces
	mkfifo input
	consumer /fixtures/span.bpf.o $pins "${program##*/}" "uprobe:$program:point" <input >traces &
	exec 3<>input
	until grep -qs drained traces; do
		sleep 0.2
		kill -0 $!
	done
	wanted='' models="dynamic descriptor large initial"
	[ "${program##*/}" = opens ] || models=none
	for model in $models; do
		library=${program%/*}/$model.so
		# musl opens no such library, but finds one that is there already.
		[ "$model" = initial ] && preload=$library || preload=
		LD_PRELOAD=$preload "$program" "$library" </dev/null >/dev/null
		wanted=$wanted$expected
	done
	exec 3>&-
	wait $!
	equal "$program" "$(grep ^uprobe traces | cut -d ' ' -f 5- | tr '\n' '|')" "$wanted"
done

mkdir cgroups
mount -t cgroup2 none cgroups
mkdir cgroups/lxc.payload.box
rm input
mkfifo input
program=/fixtures/spans/glibc/own
sh -c "echo 0 >cgroups/lxc.payload.box/cgroup.procs; exec $program" <input >ready &
exec 3<>input
until grep -qs ready ready; do
	sleep 0.2
done
deltac profile -q --no-infer --every 600 --pid $! --probe $program:point -o %s.pb.gz 3>&- &
until grep -q 'ep_poll\|epoll' /proc/$!/wchan; do
	sleep 0.2
	kill -0 $!
done
exec 3>&-
wait
for label in a0a1a2a3a4a5a6a7a8a9aaabacadaeaf 2021222324252627 28292a2b2c2d2e2f /lxc.payload.box; do
	matches "a profile's label" "$(zcat ./*.pb.gz | strings)" $label
done
rmdir cgroups/lxc.payload.box
umount cgroups
