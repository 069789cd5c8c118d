/*
 * Times ways to a stack, side by side. A WAY is OBJECT:PIN_DIR:PROGRAM, with a build of
 * walks.bpf.c. It prints a line for each: the mean nanoseconds and frames of a walk.
 *
 * - `walks steady FRAMES FOLDER WAY...`: its own stack, again and again; the best of many rounds.
 * - `walks crowded FRAMES FOLDER WAY...`: the same with 10,000 more mappings.
 * - `walks varied FRAMES FOLDER WAY...`: a new random stack through all libraries each time.
 * - `walks sampled WAY... -- COMMAND...`: the command's stack, at 999 Hz for each way.
 *
 * FOLDER has the libraries 0.so, 1.so and so on, each with an array `links` that ends in NULL.
 * A link calls the next function of a path. They and this program keep frame pointers.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "walks.h"

#define MAX_WAYS 16
#define MAX_LINKS 8192
#define MAX_FRAMES 127
/* Below the path: run_on_path, main, two of libc's and _start. Above it: walk_here and its call. */
#define OWN_FRAMES 7
#define MAPPINGS 10000
#define STEADY_ROUNDS 200
#define STEADY_WALKS 100
#define VARIED_ROUNDS 20000

typedef int link_function(void **path);

static struct way {
	int program_fd, totals_fd;
	double ns, frames;
} ways[MAX_WAYS], *current;

static void *links[MAX_LINKS];
static size_t link_count, links_per_file;
static __u64 walks;

static void load_way(struct way *way, char *text, const char *suffix)
{
	const char *path = strsep(&text, ":"), *pin_dir = strsep(&text, ":");
	LIBBPF_OPTS(bpf_object_open_opts, pins, .pin_root_path = pin_dir);
	struct bpf_object *object = text ? bpf_object__open_file(path, &pins) : NULL;
	struct bpf_program *program;
	char name[64];

	if (!object)
		errx(2, "cannot open %s", path);
	snprintf(name, sizeof(name), "%s%s", text, suffix);
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, strcmp(bpf_program__name(program), name) == 0);
	if (bpf_object__load(object) || !(program = bpf_object__find_program_by_name(object, name)))
		errx(1, "cannot load %s", name);
	way->program_fd = bpf_program__fd(program);
	way->totals_fd = bpf_object__find_map_fd_by_name(object, "totals");
}

/* Takes the means since the last call, unless the way has had a better time. */
static void collect(struct way *way)
{
	struct totals sum;

	if (bpf_map_lookup_elem(way->totals_fd, &(__u32){ 0 }, &sum) || !sum.walks ||
	    bpf_map_update_elem(way->totals_fd, &(__u32){ 0 }, &(struct totals){ 0 }, BPF_ANY))
		errx(1, "there was no walk");
	if (way->ns && way->ns < (double)sum.ns / (double)sum.walks)
		return;
	way->ns = (double)sum.ns / (double)sum.walks;
	way->frames = (double)sum.frames / (double)sum.walks;
}

/* libc's syscall leaves the frame pointer alone, which libbpf's functions may not. */
static int walk_here(void **path)
{
	union bpf_attr run = { .test = { .prog_fd = current->program_fd,
					 .ctx_in = (__u64)&walks,
					 .ctx_size_in = sizeof(walks) } };

	(void)path;
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
		err(1, "cannot run a walk");
	return 0;
}

static __attribute__((noinline)) void run_on_path(size_t frames, bool is_varied)
{
	void *path[MAX_FRAMES];
	size_t length = frames - OWN_FRAMES;

	/*
	 * A steady path goes through two libraries, and changes between
	 * them at every third call.
	 */
	for (size_t i = 0; i < length; i++)
		path[i] = links[is_varied ? (size_t)random() % link_count
					  : i + i / 3 % 2 * links_per_file];
	path[length] = walk_here;
	((link_function *)path[0])(path + 1);
	__asm__ volatile("" ::: "memory");
}

static void open_libraries(const char *folder)
{
	char path[PATH_MAX];
	void *library, **own;

	for (int i = 0; snprintf(path, sizeof(path), "%s/%d.so", folder, i) &&
			(library = dlopen(path, RTLD_NOW));
	     i++) {
		for (own = dlsym(library, "links"); own && *own && link_count < MAX_LINKS; own++)
			links[link_count++] = *own;
		links_per_file = links_per_file ?: link_count;
	}
	if (links_per_file < MAX_FRAMES || link_count < 2 * links_per_file)
		errx(2, "%s has too few links", folder);
}

/* Neighbours differ in protection, so that each page is a VMA. */
static void add_mappings(size_t page)
{
	char *area = mmap(NULL, MAPPINGS * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < MAPPINGS; i += 2)
		if (area == MAP_FAILED || mprotect(area + i * page, page, PROT_READ))
			err(1, "cannot add mappings");
}

/* The periods differ, so that one way's walk does not warm the caches for another's. */
static void sample(char **command, size_t count)
{
	pid_t child = fork();
	int status;

	if (!child && raise(SIGSTOP) == 0 && execvp(*command, command))
		err(127, "%s", *command);
	waitpid(child, NULL, WUNTRACED);
	for (size_t i = 0; i < count; i++) {
		struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
						.size = sizeof(attr),
						.config = PERF_COUNT_SW_CPU_CLOCK,
						.sample_period = 1001001 + 9973 * i,
						.inherit = 1 };
		int event = (int)syscall(SYS_perf_event_open, &attr, child, -1, -1, 0);

		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, ways[i].program_fd)) {
			kill(child, SIGKILL);
			err(1, "cannot sample");
		}
	}
	if (kill(child, SIGCONT) || waitpid(child, &status, 0) != child || status)
		errx(1, "%s has failed", *command);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 4 ? argv[1] : "";
	const bool is_sampled = strcmp(mode, "sampled") == 0,
		   is_varied = strcmp(mode, "varied") == 0;
	const size_t frames = *mode && !is_sampled ? strtoul(argv[2], NULL, 10) : 0;
	char **word = argv + (is_sampled ? 2 : 4);
	size_t count = 0;

	if (!is_sampled && (frames <= OWN_FRAMES || frames > MAX_FRAMES))
		errx(2, "usage: see the head of walks.c");
	for (; *word && strcmp(*word, "--") != 0 && count < MAX_WAYS; word++)
		load_way(&ways[count++], *word, is_sampled ? "_sampled" : "");
	if (is_sampled && *word && word[1])
		sample(word + 1, count);
	if (!is_sampled)
		open_libraries(argv[3]);
	if (strcmp(mode, "crowded") == 0)
		add_mappings(getpagesize());
	walks = is_varied ? 1 : STEADY_WALKS;
	for (int round = is_sampled ? 0 : is_varied ? VARIED_ROUNDS : STEADY_ROUNDS; round--;) {
		for (current = ways; current < ways + count; current++) {
			run_on_path(frames, is_varied);
			if (!is_varied)
				collect(current);
		}
	}
	for (current = ways; current < ways + count; current++) {
		if (is_sampled || is_varied)
			collect(current);
		printf("%.0f %.2f\n", current->ns, current->frames);
	}
	return 0;
}
