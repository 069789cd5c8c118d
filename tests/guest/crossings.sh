# shellcheck shell=sh
# shellcheck disable=SC2034 # assert.sh reads $subject.
# Stacks that need more than sp and fp, from the kernel's unwinder and from deltac stack.

libc='([^;]+;)'
main="_start;$libc{2}main"
guessed_main='_start_\[fp\];([^;]+_\[fp\];){2}main_\[fp\]'

# sample MARK: profiles $pid until a stack matches, since a busy host can starve the guest.
sample() {
	for _ in 1 2 3 4 5 6 7 8; do
		deltac profile -q -o out.folded -F 199 --pid $pid --duration 0.5 >/dev/null
		! grep -qE "$1" out.folded || break
	done
	matches "there are samples" "$(cat out.folded)" "$1"
}

# scene NAME END STACK
scene() {
	subject=$1
	start_ready crossings "$1"
	pid=$!
	sample ';forever [0-9]+$'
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
scene false-cfi "no-call" '\[incomplete: no-call\]'
scene false-entry "no-call" '\[incomplete: no-call\]'
scene pushed "reached the root" "$main;by_jump"
scene handler "reached the root" "$main(;[^;]+)+"
scene context "reached the root" '[^;[]+'

# Such a thread cannot be stopped, and on aarch64 /proc does not give its link register.
subject=vfork
start_ready crossings vfork
pid=$!
case $(uname -m) in
aarch64) wanted='incomplete: no-register.*clone' ;;
*) wanted='reached the root.*clone.* main\+.*_start' ;;
esac
matches "a parent asleep in clone" "$(deltac stack $pid | tr '\n' ' ')" "$wanted"
kill -KILL $pid

subject=threads
start_ready spawner
pid=$!
sample 'kernel_clone_\[k\]'
kill $pid
equal "they are charged to the caller" \
	"$(grep 'kernel_clone_\[k\]' out.folded | grep -vE "^spawner;$main;pthread_create")" ""
equal "a new thread has no callers" \
	"$(grep 'schedule_tail_\[k\]' out.folded | grep -vE '^spawner;[^;[]+(;[^;]+_\[k\])+ [0-9]+$')" ""
