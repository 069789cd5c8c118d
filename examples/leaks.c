/*
 * Runs a command, and prints the stacks that allocated what it never freed, the largest first.
 * It probes glibc's allocator in that one process, and follows no children.
 *
 *	clang -target bpf -O2 -g -idirafter /usr/include/$(uname -m)-linux-gnu -c leaks.bpf.c
 *	cc leaks.c $(pkg-config --cflags --libs libdeltac libbpf) -o leaks
 *	sudo ./leaks leaks.bpf.o COMMAND...
 */
#include "leaks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <deltac.h>
#include <err.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const allocators[][2] = {
	{ "malloc", "on_malloc" },	    { "valloc", "on_malloc" },
	{ "pvalloc", "on_malloc" },	    { "calloc", "on_calloc" },
	{ "realloc", "on_realloc" },	    { "memalign", "on_memalign" },
	{ "aligned_alloc", "on_memalign" }, { "posix_memalign", "on_posix_memalign" },
};

#define ALLOCATORS (sizeof(allocators) / sizeof(*allocators))

static struct bpf_object *object;
static struct bpf_link *links[2 * ALLOCATORS + 2];
static size_t link_count;
static pid_t child;

static void probe(const char *file, const char *function, const char *program, bool at_return)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .func_name = function, .retprobe = at_return);

	links[link_count] = bpf_program__attach_uprobe_opts(
		bpf_object__find_program_by_name(object, program), child, file, 0, &options);
	if (links[link_count++])
		return;
	kill(child, SIGKILL);
	errx(1, "cannot probe %s", function);
}

/* Loads the rules of the child's files whenever it stops, which it does for each new file. */
static int run_child(struct deltac_maps *maps)
{
	struct deltac_error error;
	int status = 0;

	while (kill(child, SIGCONT) == 0 && waitpid(child, &status, WUNTRACED) == child &&
	       WIFSTOPPED(status))
		if (deltac_maps_add_process(maps, child, &error))
			warnx("%s", error.cause);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void print_frame(struct deltac_symbolizer *names, const struct deltac_frame *frame)
{
	struct deltac_error error;
	const struct deltac_symbol *symbol =
		deltac_symbolize_frame(names, frame->file, frame->address, &error);

	if (!symbol)
		printf("\t%#llx (%s)", deltac_frame_address(frame->address), error.cause);
	else if (symbol->system_name)
		printf("\t%s+0x%llx", symbol->function, symbol->offset);
	else
		printf("\t%s", symbol->function);
	puts(frame->address & DELTAC_FRAME_GUESS ? " (a guess)" : "");
}

static int by_bytes(const void *a, const void *b)
{
	const struct total *x = a, *y = b;

	return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

static void print_leaks(struct deltac_symbolizer *names)
{
	static struct total leaks[MAX_STACKS + 16];
	int totals = bpf_object__find_map_fd_by_name(object, "totals");
	int stacks = bpf_object__find_map_fd_by_name(object, "stacks");
	size_t count = 0, not_whole = 0;
	struct deltac_trace trace;

	for (__s64 key, *last = NULL; bpf_map_get_next_key(totals, last, &key) == 0; last = &key)
		count += bpf_map_lookup_elem(totals, &key, &leaks[count]) == 0 &&
			 leaks[count].blocks;
	qsort(leaks, count, sizeof(*leaks), by_bytes);
	for (const struct total *leak = leaks; leak < leaks + count; leak++) {
		printf("%lld bytes in %lld blocks\n", leak->bytes, leak->blocks);
		if (leak->stack < 0 ||
		    bpf_map_lookup_elem(stacks, &(__u32){ leak->stack }, &trace)) {
			printf("\t[not tracked, so perhaps freed: %s]\n",
			       strerror((int)-leak->stack));
			not_whole++;
			continue;
		}
		for (__u32 i = 0; i < trace.depth; i++)
			print_frame(names, &trace.frames[i]);
		if (!deltac_end_is_whole(trace.end)) {
			printf("\t[incomplete: %s]\n", deltac_end_name(trace.end));
			not_whole++;
		}
	}
	printf("%zu of %zu stacks are not whole\n", not_whole, count);
}

int main(int argc, char **argv)
{
	struct deltac_symbolizer_options naming = { sizeof(naming), .flags = DELTAC_NO_INLINE };
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = DELTAC_PIN_DIR);
	struct deltac_symbolizer *names;
	struct deltac_error error;
	struct deltac_maps *maps;
	int status;

	if (argc < 3)
		errx(2, "usage: leaks leaks.bpf.o COMMAND...");
	if (!(maps = deltac_maps_open(NULL, &error)) ||
	    !(names = deltac_symbolizer_open(&naming, &error)))
		errx(1, "%s", error.cause);
	object = bpf_object__open_file(argv[1], &pins);
	if (!object || bpf_object__load(object) || (child = fork()) < 0)
		err(1, "cannot load %s", argv[1]);
	/* The child waits until the probes are in place. */
	if (!child && raise(SIGSTOP) == 0 && execvp(argv[2], argv + 2))
		err(127, "%s", argv[2]);
	waitpid(child, NULL, WUNTRACED);
	signal(SIGINT, SIG_IGN); /* Ctrl-C ends only the command */
	for (size_t i = 0; i < ALLOCATORS; i++) {
		probe(LIBC_SO, allocators[i][0], allocators[i][1], false);
		probe(LIBC_SO, allocators[i][0], "on_return", true);
	}
	probe(LIBC_SO, "free", "on_free", false);
	probe(LD_SO, "_dl_debug_state", "on_new_files", false);
	status = run_child(maps);
	print_leaks(names);
	while (link_count)
		bpf_link__destroy(links[--link_count]);
	bpf_object__close(object);
	deltac_symbolizer_close(names);
	deltac_maps_close(maps);
	return status;
}
