/*
 * Runs a command, and prints who called malloc, and how often.
 *
 *	clang -target bpf -O2 -g -idirafter /usr/include/$(uname -m)-linux-gnu -c mallocs.bpf.c
 *	cc mallocs.c -lbpf -o mallocs
 *	sudo ./mallocs mallocs.bpf.o COMMAND...
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mallocs.h"

static void print_calls(int map)
{
	struct deltac_trace trace;
	__u64 count;

	for (void *last = NULL; bpf_map_get_next_key(map, last, &trace) == 0; last = &trace) {
		bpf_map_lookup_elem(map, &trace, &count);
		printf("# %llu calls\n", count);
		for (__u32 i = 1; i < trace.depth; i++)
			printf("%016llx %#llx\n", trace.frames[i].file, trace.frames[i].address);
	}
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = DELTAC_PIN_DIR);
	LIBBPF_OPTS(bpf_uprobe_opts, probe, .func_name = "malloc");
	struct bpf_object *object = argc > 2 ? bpf_object__open_file(argv[1], &pins) : NULL;
	struct bpf_link *link;
	pid_t child;

	mkdir("/sys/fs/bpf/deltac", 0755);
	mkdir(DELTAC_PIN_DIR, 0755);
	if (!object || bpf_object__load(object) || (child = fork()) < 0)
		errx(1, "cannot load; usage: mallocs mallocs.bpf.o COMMAND...");
	/* The child waits until the probe is in place. */
	if (!child && raise(SIGSTOP) == 0 && execvp(argv[2], argv + 2))
		err(127, "%s", argv[2]);
	waitpid(child, NULL, WUNTRACED);
	link = bpf_program__attach_uprobe_opts(bpf_object__next_program(object, NULL), child,
					       "libc.so.6", 0, &probe);
	kill(child, link ? SIGCONT : SIGKILL);
	if (waitpid(child, NULL, 0) != child || !link)
		errx(1, "cannot probe malloc");
	print_calls(bpf_object__find_map_fd_by_name(object, "calls"));
	bpf_link__destroy(link);
	bpf_object__close(object);
	return 0;
}
