/*
 * Targets that notice when they are disturbed. Each prints "ready", and goes on until its standard
 * input has a byte or ends. It exits with 0 if nothing was amiss.
 *
 *   waits epoll     sleeps in epoll_pwait, which must not fail
 *   waits framed    the same, where only the thread's registers lead to the caller
 *   waits signals   sends itself signals, none of which may be lost
 *   waits orphan    ends its first thread, and reads in another
 *   waits vfork     waits uninterruptibly for a child, which reads
 *   waits lost      sleeps in code that has no rule and no frame pointer
 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "frames.h"

static volatile sig_atomic_t received;

FRAME int watch_input(void)
{
	int fd = epoll_create1(0);

	epoll_ctl(fd, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){ .events = EPOLLIN });
	say_ready();
	return fd;
}

FRAME int in_epoll(void)
{
	struct epoll_event event;

	return epoll_pwait(watch_input(), &event, 1, -1, NULL) != 1;
}

/* alloca makes the CFA depend on the frame pointer, which syscall() does not save. */
FRAME int framed(int count)
{
	struct epoll_event *events = alloca(count * sizeof(*events));

	return syscall(SYS_epoll_pwait, watch_input(), events, count, -1, NULL, 0) != 1;
}

FRAME void count_signal(int number)
{
	(void)number;
	received++;
}

FRAME int signal_self(void)
{
	signal(SIGUSR1, count_signal);
	say_ready();
	while (!poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0)) {
		received = 0;
		raise(SIGUSR1);
		if (received != 1)
			return 1;
	}
	return 0;
}

FRAME int read_input(void *unused)
{
	char byte;

	(void)unused;
	say_ready();
	return read(STDIN_FILENO, &byte, 1) < 0;
}

FRAME void *outlive(void *first)
{
	pthread_join(*(pthread_t *)first, NULL);
	exit(read_input(NULL));
}

FRAME int orphan(void)
{
	static pthread_t first, second;

	first = pthread_self();
	pthread_create(&second, NULL, outlive, &first);
	syscall(SYS_exit, 0);
	return 1;
}

/* Its frame is as in framed(), so that the thread would have to be stopped. */
FRAME int await_child(size_t stack_bytes)
{
	char *stack = alloca(stack_bytes);

	return clone(read_input, stack + stack_bytes, CLONE_VFORK | SIGCHLD, NULL) < 0;
}

FRAME int get_lost(void)
{
	/* Clear the frame pointer, read(0, sp, 1) and exit(0). */
#ifdef __aarch64__
	static const unsigned int code[] = { 0xd280001d, 0xd2800000, 0x910003e1,
					     0xd2800022, 0xd28007e8, 0xd4000001,
					     0xd2800000, 0xd2800ba8, 0xd4000001 };
#else
	static const char code[] = "\x31\xed\x31\xc0\x31\xff\x48\x89\xe6\x6a\x01\x5a\x0f\x05"
				   "\x6a\x3c\x58\x0f\x05";
#endif
	char *copy = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, code, sizeof(code));
	__builtin___clear_cache(copy, copy + sizeof(code));
	say_ready();
	return ((int (*)(void))copy)();
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int status = strcmp(mode, "epoll") == 0	    ? in_epoll()
		     : strcmp(mode, "framed") == 0  ? framed(1)
		     : strcmp(mode, "signals") == 0 ? signal_self()
		     : strcmp(mode, "orphan") == 0  ? orphan()
		     : strcmp(mode, "vfork") == 0   ? await_child(1 << 16)
		     : strcmp(mode, "lost") == 0    ? get_lost()
						    : 2;

	STAY;
	return status;
}
