/*
 * What a profiler has to follow. Every scene ends in work(), which calls
 * probed() once and then computes for MS of CPU time.
 *
 *   scenes MS fork | threads | jit | lazy
 *   scenes MS exec COMMAND...     works first
 *   scenes MS dlopen LIBRARY...   opens, runs and closes each in turn
 *   scenes MS recurse LEVELS
 *   scenes MS REASON              breaks its stack so that a walk ends for that reason
 *   scenes MS late SCENE...       prints "ready", and begins at a byte on standard input
 *
 * Link it with plugin.c's library and -z lazy. x86-64 only.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "frames.h"

typedef void caller(void (*callee)(void));

static long work_ms;

FRAME void probed(void)
{
	STAY;
}

FRAME void work(void)
{
	probed();
	if (work_ms)
		spin(work_ms);
	STAY;
}

FRAME void in_child(void)
{
	work();
	_exit(0);
}

FRAME void *in_thread(void *unused)
{
	work();
	STAY;
	return unused;
}

FRAME void run_threads(void)
{
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		if (pthread_create(&threads[i], NULL, in_thread, NULL) != 0)
			errx(1, "no thread");
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

FRAME void run_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	caller **entry = library ? dlsym(library, "entry") : NULL;

	if (!entry)
		errx(1, "%s", dlerror());
	printf("%p\n", (void *)entry);
	(*entry)(work);
	dlclose(library);
}

FRAME void run_jit(void)
{
	/* push %rbp; mov %rsp, %rbp; sub $64, %rsp; call *%rdi; leave; ret */
	static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x40\xff\xd7\xc9\xc3";
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED ||
	    mprotect(memcpy(page, code, sizeof(code)), 4096, PROT_READ | PROT_EXEC) != 0)
		err(1, "no memory for code");
	((caller *)page)(work);
	STAY;
}

/* The first call goes through ld.so's resolver, which calls the library's chooser. */
extern void (*while_choosing)(void);
void chosen(void);

FRAME void run_lazy(void)
{
	while_choosing = work;
	chosen();
	STAY;
}

FRAME void recurse(int levels)
{
	if (levels)
		recurse(levels - 1);
	else
		work();
	STAY;
}

/* Each calls its argument with no frame pointer, under CFI that is absent or false. */
#define BROKEN(name, value, begin, end)                                               \
	caller name;                                                                  \
	__asm__(".text; .type " #name ", @function; " #name ": " begin "; push %rbp;" \
		"xor %ebp, %ebp; movabs $" value ", %rax; push %rax; push %rax;"      \
		"call *%rdi; add $16, %rsp; pop %rbp; ret; " end "; .size " #name ", . - " #name)
#define BROKEN_CFI(name, value, cfi) BROKEN(name, value, ".cfi_startproc; " cfi, ".cfi_endproc")

BROKEN(no_rule, "0", "", "");
BROKEN_CFI(no_mapping, "0x123456", "");
BROKEN_CFI(bad_address, "-1", "");
BROKEN_CFI(no_progress, "0", ".cfi_def_cfa %rbp, 16");
BROKEN_CFI(unreadable, "0", ".cfi_def_cfa_offset 0x7ffffff0");
BROKEN_CFI(no_register, "0", ".cfi_def_cfa %r10, 0");
BROKEN_CFI(unsupported, "0", ".cfi_escape 0x0f, 5, 0x77, 0, 0x76, 0, 0x1e");

static const struct {
	const char *name;
	caller *run;
} broken[] = {
	{ "no-rule", no_rule },		{ "no-mapping", no_mapping },
	{ "bad-address", bad_address }, { "no-progress", no_progress },
	{ "unreadable", unreadable },	{ "no-register", no_register },
	{ "unsupported", unsupported },
};

int main(int argc, char **argv)
{
	char **scene = argv + 2, byte;

	if (argc < 3)
		errx(2, "usage: scenes MS SCENE");
	work_ms = strtol(argv[1], NULL, 10);
	if (argc > 3 && strcmp(*scene, "late") == 0) {
		say_ready();
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return 1;
		scene++;
	}
	if (strcmp(*scene, "fork") == 0) {
		if (fork() == 0)
			in_child();
		wait(NULL);
	} else if (strcmp(*scene, "exec") == 0) {
		work();
		execv(scene[1], scene + 1);
		err(1, "%s", scene[1]);
	} else if (strcmp(*scene, "threads") == 0) {
		run_threads();
	} else if (strcmp(*scene, "dlopen") == 0) {
		for (char **path = scene + 1; *path; path++)
			run_library(*path);
	} else if (strcmp(*scene, "jit") == 0) {
		run_jit();
	} else if (strcmp(*scene, "lazy") == 0) {
		run_lazy();
	} else if (strcmp(*scene, "recurse") == 0 && scene[1]) {
		recurse((int)strtol(scene[1], NULL, 10));
	}
	for (size_t i = 0; i < sizeof(broken) / sizeof(*broken); i++)
		if (strcmp(*scene, broken[i].name) == 0)
			broken[i].run(work);
	return 0;
}
