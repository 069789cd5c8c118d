/* Prints the stack at each call of a function in a process: stacks OBJECT PID FILE FUNCTION */
#include <bpf/libbpf.h>
#include <deltac/trace.h>
#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>

static int print(void *context, void *record, size_t size)
{
	const struct deltac_trace *trace = record;

	(void)context, (void)size;
	for (const struct deltac_frame *f = trace->frames; f < trace->frames + trace->depth; f++)
		printf("%016llx %#llx\n", f->file, f->address);
	return printf("# %s\n", deltac_end_name(trace->end)) < 0 ? -1 : fflush(stdout);
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = DELTAC_PIN_DIR);
	LIBBPF_OPTS(bpf_uprobe_opts, probe, .func_name = argv[argc - 1]);
	struct bpf_object *object = argc == 5 ? bpf_object__open_file(argv[1], &pins) : NULL;
	struct ring_buffer *ring;

	mkdir("/sys/fs/bpf/deltac", 0755);
	mkdir(DELTAC_PIN_DIR, 0755);
	if (!object || bpf_object__load(object) ||
	    !bpf_program__attach_uprobe_opts(bpf_object__next_program(object, NULL),
					     (int)strtol(argv[2], NULL, 10), argv[3], 0, &probe))
		errx(1, "cannot attach; usage: stacks stacks.bpf.o PID FILE FUNCTION");
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "stacks"), print, 0, 0);
	while (ring && ring_buffer__poll(ring, -1) >= 0)
		continue;
	err(1, "cannot read stacks");
}
