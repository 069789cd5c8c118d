/*
 * walks RELAY.so OBJECT...: times each build of walks.bpf.c on this process's own stack, which
 * passes through libc, libbpf, this program and the library. Prints a line for each: the frames,
 * and the least nanoseconds for a walk, without and with 10,000 more mappings.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <deltac.h>
#include <deltac/trace.h>
#include <dlfcn.h>
#include <err.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_OBJECTS 8
#define MAPPINGS 10000
#define ROUNDS 200
#define WALKS 100
#define RELAYS 6

static struct subject {
	struct bpf_object *object;
	unsigned int frames;
	double least_ns[2];
} subjects[MAX_OBJECTS], *current;

static int (*relay)(int (*)(int), int);

/* Returns the nanoseconds of WALKS walks, from below that many more calls of the library. */
static int descend(int relays)
{
	__u64 walks = WALKS;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &walks, .ctx_size_in = sizeof(walks));
	int program = bpf_program__fd(bpf_object__next_program(current->object, NULL));
	struct timespec start, end;

	if (relays) {
		volatile int ns = relay(descend, relays - 1);

		return ns;
	}
	clock_gettime(CLOCK_MONOTONIC, &start);
	if (bpf_prog_test_run_opts(program, &run))
		err(1, "cannot run a walk");
	clock_gettime(CLOCK_MONOTONIC, &end);
	current->frames = current->frames ?: run.retval / WALKS;
	if (!run.retval || run.retval != current->frames * WALKS)
		errx(1, "a walk was not whole");
	return (int)((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
}

/* Neighbours differ in protection, so that each page is a VMA. */
static char *add_mappings(size_t page)
{
	char *area = mmap(NULL, MAPPINGS * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < MAPPINGS; i += 2)
		if (area == MAP_FAILED || mprotect(area + i * page, page, PROT_READ))
			err(1, "cannot add mappings");
	return area;
}

static struct bpf_object *load(const char *path, struct deltac_maps *maps)
{
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = DELTAC_PIN_DIR);
	struct bpf_object *object = bpf_object__open_file(path, &pins);
	struct deltac_error error;

	if (object && bpf_object__find_map_by_name(object, "deltac_processes") &&
	    deltac_maps_bind(maps, object, &error))
		errx(1, "%s: %s", path, error.cause);
	if (!object || bpf_object__load(object))
		err(1, "cannot load %s", path);
	return object;
}

int main(int argc, char **argv)
{
	struct deltac_maps_options options = { sizeof(options), .layout = "native" };
	const struct subject *end = subjects + argc - 2;
	const size_t page = getpagesize();
	struct deltac_error error;
	struct deltac_maps *maps;
	void *library;

	if (argc < 3 || argc > 2 + MAX_OBJECTS)
		errx(2, "usage: walks RELAY.so OBJECT...");
	if (!(library = dlopen(argv[1], RTLD_NOW)) || !(relay = dlsym(library, "relay")))
		errx(1, "%s", dlerror());
	if (!(maps = deltac_maps_open(&options, &error)))
		errx(1, "%s", error.cause);
	for (int i = 2; i < argc; i++)
		subjects[i - 2].object = load(argv[i], maps);
	if (deltac_maps_add_process(maps, getpid(), &error))
		errx(1, "%s", error.cause);
	for (int round = 0; round < 2 * ROUNDS; round++) {
		char *area = round % 2 ? add_mappings(page) : NULL;

		for (current = subjects; current < end; current++) {
			double ns = (double)descend(RELAYS) / WALKS;
			double *least = &current->least_ns[round % 2];

			*least = *least && *least < ns ? *least : ns;
		}
		if (area)
			munmap(area, MAPPINGS * page);
	}
	for (current = subjects; current < end; current++)
		printf("%u %.0f %.0f\n", current->frames, current->least_ns[0],
		       current->least_ns[1]);
	return 0;
}
