#!/bin/sh
# Usage: churn.sh SOURCE_TREE CGROUP
# Builds and runs new programs, and starts containers, until there is a file `stop`.
set -eu
source=$1 cgroup=$2

build() {
	gcc -O2 -g -DNAME="f$1" -DBYTES=$((64 + $1)) "$source/testdata/programs/one_function.c" -o "a$1"
	g++ -O2 "$source/testdata/programs/words.cc" -o "b$1"
	"./a$1" 200
	rm "a$1" "b$1"
	echo build
}

# Each has its own cgroup, namespaces and overlay, as under Docker.
container() {
	own=$cgroup/docker-$(printf %064x "$1").scope
	mkdir "$own" "c$1"
	# shellcheck disable=SC2016 # The inner shell expands them.
	unshare -mpf sh -ec 'echo 0 >"$1/cgroup.procs"; mount -t tmpfs none "$2"; cd "$2"
		mkdir upper work root; mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
		exec chroot root /usr/bin/python3 -c "import json; json.dumps(list(range(2000000)))"' \
		sh "$own" "c$1"
	rmdir "$own" "c$1"
	echo container
}

echo $$ >"$cgroup/cgroup.procs"
round=0
until [ -e stop ]; do
	round=$((round + 1))
	build $round
	container $round
done
