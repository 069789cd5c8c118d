/*
 * A user of deltac/trace.bpf.h that links only libbpf:
 *
 *	consumer OBJECT PIN_DIR NAME HOOK...
 *
 * It traces the threads called NAME among the descendants of its own parent. OBJECT is
 * consumer.bpf.o, or a folder in which another loader has pinned its programs and maps.
 * A HOOK is uprobe:FILE:FUNCTION, uretprobe:FILE:FUNCTION, perf:HERTZ, or, for calls of
 * getppid, tracepoint, kprobe or fentry. With the hook "misses" it reads that ring too.
 *
 * It prints "drained" once it has attached, and again for each byte on standard input,
 * whose end stops it. The other lines are:
 *
 *	HOOK PID END IS_NESTED FILE_ID:ADDRESS...
 *	miss DEVICE INODE SUBVOLUME SIZE ADDRESS PID_NAMESPACE:PID...
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <deltac/inodes.h>
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "consumer.h"

static const char *const hook_names[HOOKS] = { "uprobe",     "uretprobe", "perf",
					       "tracepoint", "kprobe",	  "fentry" };

static struct bpf_object *object;
static const char *pinned_in;

static int print_record(void *context, void *data, size_t size)
{
	const struct record *record = data;
	const struct deltac_trace *trace = &record->trace;

	(void)context, (void)size;
	printf("%s %u %s %u", hook_names[record->hook], record->pid, deltac_end_name(trace->end),
	       record->is_nested);
	for (const struct deltac_frame *f = trace->frames; f < trace->frames + trace->depth; f++)
		printf(" %016llx:%llx", f->file, f->address);
	return puts("");
}

static int print_miss(void *context, void *data, size_t size)
{
	const struct deltac_miss *miss = data;

	(void)context, (void)size;
	printf("miss %u %llu %llu %llu %llu", miss->key.device, miss->key.inode,
	       miss->key.subvolume, miss->state.size, miss->address);
	for (size_t i = 0; i < DELTAC_MISS_PIDS && miss->pids[i].pid_namespace; i++)
		printf(" %u:%u", miss->pids[i].pid_namespace, miss->pids[i].pid);
	return puts("");
}

/* The descriptor of a map or a program. */
static int find(const char *name)
{
	char path[PATH_MAX];
	int fd;

	if (!object) {
		snprintf(path, sizeof(path), "%s/%s", pinned_in, name);
		fd = bpf_obj_get(path);
	} else if ((fd = bpf_object__find_map_fd_by_name(object, name)) < 0) {
		fd = bpf_program__fd(bpf_object__find_program_by_name(object, name));
	}
	if (fd < 0)
		errx(1, "there is no %s", name);
	return fd;
}

static void load(const char *path, const char *pin_dir, char **hooks)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = pin_dir);
	struct bpf_program *program;

	object = bpf_object__open_file(path, &options);
	if (!object)
		err(1, "%s", path);
	bpf_object__for_each_program(program, object)
	{
		const char *name = bpf_program__name(program) + strlen("on_");
		bool is_wanted = false;

		for (char **hook = hooks; *hook; hook++)
			is_wanted |= strncmp(*hook, name, strlen(name)) == 0;
		bpf_program__set_autoload(program, is_wanted);
	}
	if (bpf_object__load(object) != 0)
		err(1, "cannot load %s", path);
}

static void sample(const char *hertz)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = 1000000000 / strtol(hertz, NULL, 10) };

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int event = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);

		if (event < 0 ? errno != ENODEV
			      : ioctl(event, PERF_EVENT_IOC_SET_BPF, find("on_perf")))
			err(1, "cannot sample");
	}
}

static void attach(char *hook, struct ring_buffer *ring)
{
	const char *name = strsep(&hook, ":"), *argument = strsep(&hook, ":");
	LIBBPF_OPTS(bpf_uprobe_opts, options, .func_name = hook,
		    .retprobe = strcmp(name, "uretprobe") == 0);
	struct bpf_program *program;
	char function[32];

	snprintf(function, sizeof(function), "on_%s", name);
	if (strcmp(name, "perf") == 0 && argument)
		sample(argument);
	else if (strcmp(name, "misses") == 0)
		ring_buffer__add(ring, find("deltac_misses"), print_miss, NULL);
	else if (!object || !(program = bpf_object__find_program_by_name(object, function)) ||
		 !(argument ? bpf_program__attach_uprobe_opts(program, -1, argument, 0, &options)
			    : bpf_program__attach(program)))
		err(1, "cannot attach %s", name);
}

int main(int argc, char **argv)
{
	struct filter filter = { .ancestor = getppid() };
	struct pollfd inputs[] = { { STDIN_FILENO, POLLIN, 0 }, { -1, POLLIN, 0 } };
	struct ring_buffer *ring;
	struct stat status;
	char byte;

	if (argc < 5 || stat("/proc/self/ns/pid", &status) != 0)
		errx(2, "usage: consumer OBJECT PIN_DIR NAME HOOK...");
	filter.pid_namespace = status.st_ino;
	strncpy(filter.name, argv[3], sizeof(filter.name) - 1);
	if (stat(argv[1], &status) == 0 && S_ISDIR(status.st_mode))
		pinned_in = argv[1];
	else
		load(argv[1], argv[2], argv + 4);
	ring = ring_buffer__new(find("records"), print_record, NULL, NULL);
	if (!ring || bpf_map_update_elem(find("filters"), &(__u32){ 0 }, &filter, BPF_ANY) != 0)
		err(1, "cannot use the maps");
	for (char **hook = argv + 4; *hook; hook++)
		attach(*hook, ring);

	inputs[1].fd = ring_buffer__epoll_fd(ring);
	do {
		ring_buffer__consume(ring);
		puts("drained");
		fflush(stdout);
		while (poll(inputs, 2, -1) > 0 && !inputs[0].revents)
			ring_buffer__consume(ring);
	} while (read(STDIN_FILENO, &byte, 1) == 1);
	ring_buffer__consume(ring);
	/* The probes go with the process. */
	_exit(fflush(stdout) != 0);
}
