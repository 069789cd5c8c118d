/*
 * flows WAY...: leaves functions in the ways listed in main, and exits with 0 if all went as
 * it should. Link it statically, and an audit takes a few thousand steps.
 *
 * flows --spawn PROGRAM ARGUMENT...: runs that as its child.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "frames.h"

#define TIMES 3

static const char *program;
static int landings;
static sigjmp_buf jump;
static ucontext_t outer, inner;
static char other_stack[1 << 16];

/* Each way comes here TIMES times. */
FRAME void landed(void)
{
	__atomic_add_fetch(&landings, 1, __ATOMIC_SEQ_CST);
}

FRAME void by_call(void)
{
	landed();
	STAY;
}

FRAME void by_tail_call(void)
{
	static void (*volatile next)(void) = landed;

	next();
}

FRAME void by_two_tail_calls(void)
{
	by_tail_call();
}

FRAME void handler(int number)
{
	(void)number;
	by_call();
	STAY;
}

FRAME void by_signal(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

FRAME void by_sigtrap(void)
{
	signal(SIGTRAP, handler);
	raise(SIGTRAP);
}

FRAME void by_alternate_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
}

FRAME void leap(int levels)
{
	if (levels)
		leap(levels - 1);
	else if (program)
		siglongjmp(jump, 1);
	STAY;
}

FRAME void by_longjmp(void)
{
	if (!sigsetjmp(jump, 0))
		leap(4);
	by_call();
}

FRAME void by_fault(void)
{
	volatile char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	signal(SIGSEGV, leap);
	if (!sigsetjmp(jump, 1))
		*forbidden = 1;
	else
		by_call();
}

FRAME void *in_thread(void *unused)
{
	by_call();
	return unused;
}

FRAME void by_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, in_thread, NULL) == 0)
		pthread_join(thread, NULL);
}

FRAME void wait_for(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) == child && status == 0)
		landings++;
}

FRAME void by_fork(void)
{
	pid_t child = fork();

	if (!child) {
		by_call();
		_exit(0);
	}
	wait_for(child);
}

FRAME void by_vfork(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child) {
		execl(program, program, "once", NULL);
		_exit(1);
	}
	wait_for(child);
}

FRAME void by_exec(void)
{
	execl(program, program, "call", NULL);
}

FRAME void *exec_in_thread(void *unused)
{
	by_exec();
	return unused;
}

FRAME void by_exec_in_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, exec_in_thread, NULL) == 0)
		pthread_join(thread, NULL);
}

FRAME void coroutine(void)
{
	swapcontext(&inner, &outer);
	by_call();
	STAY;
}

FRAME void by_swapcontext(void)
{
	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	inner.uc_link = &outer;
	makecontext(&inner, coroutine, 0);
	swapcontext(&outer, &inner);
	swapcontext(&outer, &inner);
	STAY;
}

FRAME void by_generated_code(void)
{
#ifdef __aarch64__
	static const unsigned char just_return[] = { 0xc0, 0x03, 0x5f, 0xd6 };
#else
	static const unsigned char just_return[] = { 0xc3 };
#endif
	char *code = mmap(NULL, sizeof(just_return), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, just_return, sizeof(just_return));
	__builtin___clear_cache(code, code + sizeof(just_return));
	((void (*)(void))code)();
	by_call();
}

/* On aarch64 this is a loop that single steps would keep from ever ending. */
FRAME void by_exclusive_store(void)
{
#ifdef __aarch64__
	static int word;

	__asm__ volatile("1: ldxr w9, %0; cbnz w9, 2f; stxr w10, w9, %0; cbnz w10, 1b; 2:"
			 : "+Q"(word)
			 :
			 : "x9", "x10");
	word = !word;
#endif
	by_call();
}

FRAME void once(void)
{
	by_call();
	_exit(0);
}

FRAME void never(void)
{
	say_ready();
	for (;;)
		by_call();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		{ "call", by_call },
		{ "tail-call", by_two_tail_calls },
		{ "signal", by_signal },
		{ "sigtrap", by_sigtrap },
		{ "alternate-stack", by_alternate_stack },
		{ "longjmp", by_longjmp },
		{ "fault", by_fault },
		{ "thread", by_thread },
		{ "fork", by_fork },
		{ "vfork", by_vfork },
		{ "exec", by_exec },
		{ "exec-in-thread", by_exec_in_thread },
		{ "swapcontext", by_swapcontext },
		{ "generated-code", by_generated_code },
		{ "exclusive-store", by_exclusive_store },
		{ "once", once },
		{ "never", never },
	};

	program = "/proc/self/exe";
	if (argc > 2 && strcmp(argv[1], "--spawn") == 0) {
		pid_t child = fork();

		if (!child)
			_exit(execv(argv[2], argv + 2));
		wait_for(child);
		return !landings;
	}
	for (int arg = 1; arg < argc; arg++)
		for (size_t way = 0; way < sizeof(ways) / sizeof(*ways); way++)
			for (int i = 0; i < TIMES && strcmp(argv[arg], ways[way].name) == 0; i++)
				ways[way].run();
	/* A return would expose the false root in the CFI of glibc's start-up code for aarch64. */
	exit(landings != TIMES * (argc - 1));
}
