/*
 * Prints a process's stack at its next call of a function, or else at its next system call.
 * It loads the process's files into private maps, and so needs no bpffs and leaves no pins.
 *
 *	clang -target bpf -O2 -g -idirafter /usr/include/$(uname -m)-linux-gnu -c unwind.bpf.c
 *	cc unwind.c $(pkg-config --cflags --libs libdeltac libbpf) -o unwind
 *	sudo ./unwind unwind.bpf.o PID [FILE FUNCTION]
 */
#include <bpf/libbpf.h>
#include <deltac.h>
#include <deltac/stack.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>

static int print_stack(void *context, void *record, size_t size)
{
	const struct deltac_stack *stack = record;

	(void)context, (void)size;
	for (__u64 i = 0; i < stack->depth; i++)
		printf("#%llu %#llx\n", i, deltac_frame_address(stack->frames[i]));
	puts(deltac_end_name(stack->walk.end));
	return -ECANCELED; /* one is enough */
}

int main(int argc, char **argv)
{
	struct deltac_maps_options options = { sizeof(options), .flags = DELTAC_PRIVATE_MAPS };
	LIBBPF_OPTS(bpf_uprobe_opts, uprobe, .func_name = argc == 5 ? argv[4] : NULL);
	int pid = argc == 3 || argc == 5 ? (int)strtol(argv[2], NULL, 10) : 0;
	struct bpf_object *object = pid > 0 ? bpf_object__open(argv[1]) : NULL;
	struct bpf_program *program;
	struct deltac_error error;
	struct ring_buffer *ring;
	struct bpf_link *link;
	struct deltac_maps *maps;

	if (!object)
		errx(2, "usage: unwind unwind.bpf.o PID [FILE FUNCTION]");
	maps = deltac_maps_open(&options, &error);
	if (!maps || deltac_maps_bind(maps, object, &error) ||
	    deltac_maps_add_process(maps, pid, &error))
		errx(1, "%s", error.cause);

	program =
		bpf_object__find_program_by_name(object, argc == 5 ? "on_call" : "on_system_call");
	if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.pid"), &pid,
				       sizeof(pid)) ||
	    bpf_object__load(object))
		err(1, "cannot load");
	link = argc == 5 ? bpf_program__attach_uprobe_opts(program, pid, argv[3], 0, &uprobe)
			 : bpf_program__attach(program);
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "stacks"), print_stack,
				NULL, NULL);
	if (!link || !ring)
		err(1, "cannot attach");
	/* A poll can return with nothing, while a record is reserved but not yet submitted. */
	while (ring_buffer__poll(ring, -1) >= 0)
		continue;
	if (errno != ECANCELED)
		err(1, "cannot take a stack");
	ring_buffer__free(ring);
	bpf_link__destroy(link);
	bpf_object__close(object);
	deltac_maps_close(maps);
	return 0;
}
