/*
 * catcher OBJECT OUTPUT PROGRAM ARGUMENT...: runs the program with a uprobe on its function
 * probed(). The probe fires in every process of that file, so pass a private copy. OUTPUT
 * gets a line for each stack: serial number, count, end, and each frame's file and address.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catcher.h"

static void write_catches(int map, const char *path)
{
	FILE *output = fopen(path, "w");
	struct catch_key key;
	__u64 count;

	if (!output)
		err(1, "%s", path);
	for (void *last = NULL; bpf_map_get_next_key(map, last, &key) == 0; last = &key) {
		if (bpf_map_lookup_elem(map, &key, &count))
			err(1, "cannot read a count");
		fprintf(output, "%llu %llu %s", key.serial, count, deltac_end_name(key.trace.end));
		for (__u32 i = 0; i < key.trace.depth; i++)
			fprintf(output, " %llx %llx", key.trace.frames[i].file,
				deltac_frame_address(key.trace.frames[i].address));
		fputc('\n', output);
	}
	if (fclose(output))
		err(1, "%s", path);
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = DELTAC_PIN_DIR);
	LIBBPF_OPTS(bpf_uprobe_opts, probe, .func_name = "probed");
	struct bpf_object *object;
	int status;
	pid_t child;

	if (argc < 4)
		errx(2, "usage: catcher OBJECT OUTPUT PROGRAM ARGUMENT...");
	if (!(object = bpf_object__open_file(argv[1], &pins)) || bpf_object__load(object) ||
	    !bpf_program__attach_uprobe_opts(bpf_object__next_program(object, NULL), -1, argv[3], 0,
					     &probe))
		errx(1, "cannot attach %s", argv[1]);
	if (posix_spawn(&child, argv[3], NULL, NULL, argv + 3, environ) ||
	    waitpid(child, &status, 0) != child || status)
		errx(1, "%s failed", argv[3]);
	write_catches(bpf_object__find_map_fd_by_name(object, "catches"), argv[2]);
	return 0;
}
