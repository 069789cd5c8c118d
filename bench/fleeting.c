/*
 * fleeting RELAY.so quiet|mmap|mprotect PROCESSES CALLS: starts processes one after another.
 * Each calls exec and dlopen, reaches probed() through the library CALLS times, and exits.
 * Meanwhile a second thread may change its mappings. Each process prints one line: its
 * serial number, and libgcc's stack at probed() as PATH and ELF address, between tabs.
 */
#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#define MAX_FRAMES 32
#define SPARE_MAPPINGS 64

static void *frames[MAX_FRAMES];
static int depth;
static atomic_int changes;
static int (*relay)(int (*)(int), int);

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused)
{
	(void)unused;
	if (!_Unwind_GetIP(context) || depth == MAX_FRAMES)
		return _URC_END_OF_STACK;
	frames[depth++] = (void *)_Unwind_GetIP(context);
	return _URC_NO_REASON;
}

/* A uprobe fires at the first instruction, and finds the serial number in the first argument. */
int probed(int serial);
__attribute__((noinline)) int probed(int serial)
{
	if (!depth) {
		_Unwind_Backtrace(note_frame, NULL);
		frames[0] = (void *)probed;
	}
	return serial;
}

/* Neighbours differ in protection and so never merge. The tree's nodes split and join. */
static void *map_and_unmap(void *unused)
{
	void *spares[SPARE_MAPPINGS];

	for (;;) {
		for (int i = 0; i < SPARE_MAPPINGS; i++, changes++)
			spares[i] = mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		for (int i = 0; i < SPARE_MAPPINGS; i++)
			munmap(spares[i], 1);
	}
	return unused;
}

/* Cuts pages of code out of their VMAs, and lets them merge again. They stay executable. */
static void *split_and_merge(void *return_into_libc)
{
	const uintptr_t page = getpagesize();
	const uintptr_t code[] = { (uintptr_t)probed, (uintptr_t)relay, (uintptr_t)return_into_libc,
				   (uintptr_t)return_into_libc - page, (uintptr_t)qsort };

	for (;;)
		for (size_t i = 0; i < sizeof(code) / sizeof(*code); i++, changes++)
			if (mprotect((void *)(code[i] & -page), page, PROT_EXEC) ||
			    mprotect((void *)(code[i] & -page), page, PROT_READ | PROT_EXEC))
				err(1, "mprotect");
	return NULL;
}

static void print_stack(int serial)
{
	printf("%d", serial);
	for (int i = 0; i < depth; i++) {
		struct link_map *object;
		Dl_info info;

		if (!dladdr1(frames[i], &info, (void **)&object, RTLD_DL_LINKMAP))
			errx(1, "a frame is in no file");
		printf("\t%s\t%#lx", info.dli_fname, (uintptr_t)frames[i] - object->l_addr);
	}
	putchar('\n');
}

static void run_child(char **argv, int serial, void *return_into_libc)
{
	void *library = dlopen(argv[1], RTLD_NOW);
	pthread_t thread;

	if (!library || !(relay = dlsym(library, "relay")))
		errx(1, "%s", dlerror());
	if (strcmp(argv[2], "quiet") != 0) {
		if (pthread_create(&thread, NULL,
				   strcmp(argv[2], "mmap") ? split_and_merge : map_and_unmap,
				   return_into_libc))
			errx(1, "cannot start a thread");
		while (!changes)
			sched_yield();
	}
	for (volatile long calls = strtol(argv[4], NULL, 10); calls > 0; calls--)
		relay(probed, serial);
	print_stack(serial);
}

int main(int argc, char **argv)
{
	if (argc == 6) {
		run_child(argv, (int)strtol(argv[5], NULL, 10), __builtin_return_address(0));
		return 0;
	}
	if (argc != 5)
		errx(2, "usage: fleeting RELAY.so quiet|mmap|mprotect PROCESSES CALLS");
	for (long i = 0; i < strtol(argv[3], NULL, 10); i++) {
		char serial[24];
		pid_t child = fork();
		int status;

		if (!child) {
			snprintf(serial, sizeof(serial), "%ld", i);
			execl(argv[0], argv[0], argv[1], argv[2], argv[3], argv[4], serial, NULL);
			err(127, "%s", argv[0]);
		}
		if (child < 0 || waitpid(child, &status, 0) != child || status)
			errx(1, "process %ld failed", i);
	}
	return 0;
}
