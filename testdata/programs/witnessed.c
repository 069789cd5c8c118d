/*
 * Prints its own stack as libgcc's unwinder sees it, and then acts from the same call:
 *
 *   witnessed [SCENE...] ACTION AMOUNT
 *
 * The stack is a line of FILE:ADDRESS, from the action's caller to the root, with ELF
 * addresses. Each scene calls the next:
 *
 *   signal              from a signal handler
 *   orphan              in a thread, once the main thread has exited
 *   recurse LEVELS
 *   library PATH        through plugin.c's library, which is closed afterwards
 *   libraries NAME N    through the last of NAME1.so to NAMEN.so
 *   copied | altered    through text that is now an anonymous copy, or one that differs
 *   crowd N             beside that many idle threads
 *   flood N             after mapping that many pages of code, one by one
 *   churn               beside a thread that maps and unmaps memory all the time
 *   child               in a child process
 *   exec PATH           in another build of this program, which takes over the process
 *   each                prints "ready", and goes on once for each line of standard input
 *
 * The actions are `call N` of probed(), `syscall N` of getppid, `spin MS`, `clock MS` in
 * the vDSO, and `sleep 0`. After "then", other scenes follow from main.
 */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unwind.h>

#include "frames.h"

#define PAGE 4096

static char **words;

FRAME void next(void);

static char *word(void)
{
	if (!*words)
		errx(2, "usage: witnessed [SCENE...] ACTION AMOUNT");
	return *words++;
}

static long number(void)
{
	return strtol(word(), NULL, 10);
}

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *context, void *depth)
{
	char *pc = (char *)_Unwind_GetIP(context);
	struct link_map *file;
	Dl_info info;

	if ((*(int *)depth)++ && dladdr1(pc, &info, (void **)&file, RTLD_DL_LINKMAP))
		printf("%s:%lx ", info.dli_fname, (unsigned long)pc - file->l_addr);
	return _URC_NO_REASON;
}

FRAME void print_stack(long unused)
{
	int depth = 0;

	(void)unused;
	_Unwind_Backtrace(print_frame, &depth);
	puts("");
	fflush(stdout);
}

/* On x86-64 its first instruction is a push, which takes one byte and changes the rule. */
FRAME void probed(void)
{
#ifdef __x86_64__
	__asm__ volatile("" ::: "rbx");
#else
	volatile char frame[40];

	frame[0] = 0;
	frame[1] = frame[0];
#endif
}

FRAME void call(long count)
{
	while (count--)
		probed();
	STAY;
}

FRAME void ask_kernel(long count)
{
	while (count--)
		getppid();
	STAY;
}

FRAME void ask_clock(long ms)
{
	struct timespec now;

	for (long end = cpu_ms() + ms; cpu_ms() < end;)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void rest(long unused)
{
	(void)unused;
	for (;;)
		pause();
}

/* The loop's count is volatile, so that both functions have the same return address. */
FRAME void act(void (*action)(long))
{
	void (*volatile steps[])(long) = { print_stack, action };
	long amount = number();

	for (volatile int i = 0; i < 2; i++)
		steps[i](amount);
}

FRAME void handler(int unused)
{
	(void)unused;
	next();
	STAY;
}

FRAME void in_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	raise(SIGUSR1);
	STAY;
}

FRAME void *survive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	/* The join returns a little before the thread gives up its memory. */
	while (access("/proc/self/exe", F_OK) == 0)
		usleep(1000);
	next();
	exit(0);
}

FRAME void orphan(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, survive, (void *)pthread_self()) != 0)
		errx(1, "no thread");
	pthread_exit(NULL);
}

FRAME void descend(long levels)
{
	if (levels)
		descend(levels - 1);
	else
		next();
	STAY;
}

FRAME void recurse(void)
{
	descend(number());
	STAY;
}

FRAME void through(void *library)
{
	void (**entry)(void (*)(void)) = library ? dlsym(library, "entry") : NULL;

	if (!entry)
		errx(1, "%s", dlerror());
	(*entry)(next);
	dlclose(library);
}

FRAME void library(void)
{
	through(dlopen(word(), RTLD_NOW));
	STAY;
}

FRAME void libraries(void)
{
	const char *name = word();
	void *last = NULL;
	char path[256];

	for (long i = 1, count = number(); i <= count; i++) {
		snprintf(path, sizeof(path), "%s%ld.so", name, i);
		last = dlopen(path, RTLD_NOW);
	}
	through(last);
	STAY;
}

/* The second function keeps other code out of the first one's page. */
FRAME __attribute__((section(".hot"), aligned(PAGE), no_reorder)) void hot(void)
{
	volatile char frame[104];

	frame[0] = 0;
	next();
	frame[1] = frame[0];
}

FRAME __attribute__((section(".hot"), aligned(PAGE), no_reorder)) void after_hot(void)
{
	STAY;
}

#ifdef DISTANT_CODE
/* The linker gives it a segment of its own, with the same load bias. */
FRAME __attribute__((section("elsewhere"), aligned(2 << 20))) void distant(void)
{
}
#endif

FRAME void copied(void)
{
	char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		err(1, "no memory");
	memcpy(copy, (void *)hot, PAGE);
	if (strcmp(words[-1], "altered") == 0)
		copy[PAGE - 1] ^= 1;
	if (mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)hot) == MAP_FAILED ||
	    mprotect((void *)hot, PAGE, PROT_READ | PROT_EXEC) != 0)
		err(1, "cannot replace the text");
	hot();
	STAY;
}

FRAME void *idle(void *unused)
{
	rest(0);
	return unused;
}

FRAME void crowd(void)
{
	pthread_t thread;

	for (long count = number(); count--;)
		if (pthread_create(&thread, NULL, idle, NULL) != 0)
			errx(1, "no thread");
	next();
	STAY;
}

FRAME void flood(void)
{
	for (long count = number(); count--;)
		munmap(mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
	next();
	STAY;
}

/* Neighbours differ in protection, so each is a mapping of its own, and tree nodes split. */
FRAME void *remap(void *unused)
{
	for (void *pages[64] = { 0 };;) {
		for (int i = 0; i < 64; i++)
			pages[i] = mmap(NULL, PAGE, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		for (int i = 0; i < 64; i++)
			munmap(pages[i], PAGE);
	}
	return unused;
}

FRAME void churn(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, remap, NULL) != 0)
		errx(1, "no thread");
	next();
	STAY;
}

FRAME void child(void)
{
	if (fork() == 0) {
		next();
		_exit(0);
	}
	wait(NULL);
	while (*words && strcmp(*words, "then") != 0)
		words++;
}

FRAME void become(void)
{
	fflush(stdout);
	execv(*words, words);
	err(1, "%s", *words);
}

FRAME void each(void)
{
	char **rest_of_words = words, line[8];

	for (say_ready(); fgets(line, sizeof(line), stdin); say_ready()) {
		words = rest_of_words;
		next();
	}
	exit(0);
}

static const struct {
	const char *name;
	void (*scene)(void);
	void (*action)(long);
} choices[] = {
	{ "signal", in_signal, NULL },	  { "orphan", orphan, NULL },
	{ "recurse", recurse, NULL },	  { "library", library, NULL },
	{ "libraries", libraries, NULL }, { "copied", copied, NULL },
	{ "altered", copied, NULL },	  { "crowd", crowd, NULL },
	{ "child", child, NULL },	  { "churn", churn, NULL },
	{ "flood", flood, NULL },	  { "each", each, NULL },
	{ "call", NULL, call },		  { "spin", NULL, spin },
	{ "syscall", NULL, ask_kernel },  { "clock", NULL, ask_clock },
	{ "sleep", NULL, rest },	  { "exec", become, NULL },
};

FRAME void next(void)
{
	const char *name = word();
	size_t i = 0;

	while (strcmp(name, choices[i].name) != 0)
		if (++i == sizeof(choices) / sizeof(*choices))
			errx(2, "%s is neither a scene nor an action", name);
	if (choices[i].scene)
		choices[i].scene();
	else
		act(choices[i].action);
	STAY;
}

int main(int argc, char **argv)
{
	words = argv + (argc > 0);
	do
		next();
	while (*words && strcmp(word(), "then") == 0);
	return 0;
}
