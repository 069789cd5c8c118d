# shellcheck shell=sh
# shellcheck disable=SC2034 # assert.sh reads $subject.
# Stacks that need more than sp and fp, from the kernel's unwinder and from deltac stack.

libc='([^;]+;)'
main="_start;$libc{2}main"
guessed_main='_start_\[fp\];([^;]+_\[fp\];){2}main_\[fp\]'

start() {
	mkfifo ready
	"$@" >ready &
	pid=$!
	read -r _ <ready
	rm ready
}

# scene NAME END STACK
scene() {
	subject=$1
	start crossings "$1"
	succeeds "profile" deltac profile -o out.folded -F 99 --pid $pid --duration 0.3
	matches "there are samples" "$(cat out.folded)" ';forever [0-9]+$'
	equal "the frames are exact" \
		"$(grep -E ';forever [0-9]+$' out.folded | grep -vE "^crossings;$3;forever [0-9]+\$")" ""
	matches "stack" "$(deltac stack $pid)" "$2"
	kill $pid
}

scene kept "reached the root" "$guessed_main;cfa_in_register;relay"
scene kept-ra "reached the root" "$guessed_main;ra_in_register;relay"
scene clobbered "no-register" '\[incomplete: no-register\];cfa_in_register;relay'
scene lower "reached the root" "$main;marked;managed;marked"
scene loop "no-progress" '\[incomplete: no-progress\](;looping){2,8}'
scene coroutine "reached the root" '[^;[]+;body'
scene planted "reached the root" 'plant;body'
scene damaged "incomplete" '\[incomplete: [a-z-]+\];[^;]+;body'

subject=vfork
start crossings vfork
matches "a parent in clone has its callers" "$(deltac stack $pid | tr '\n' ' ')" \
	'reached the root.*clone.* main\+.*_start'
kill -KILL $pid

subject=threads
start spawner
succeeds "profile" deltac profile -o out.folded -F 499 --pid $pid --duration 2
kill $pid
matches "there are samples in clone" "$(cat out.folded)" 'kernel_clone_\[k\]'
equal "they are charged to the caller" \
	"$(grep 'kernel_clone_\[k\]' out.folded | grep -vE "^spawner;$main;pthread_create")" ""
equal "a new thread has no callers" \
	"$(grep 'schedule_tail_\[k\]' out.folded | grep -vE '^spawner;[^;[]+(;[^;]+_\[k\])+ [0-9]+$')" ""
