/*
 * unwinder OBJECT FILE...: times look-ups in each file, and whole walks, in each layout.
 * Prints a line for each: subject, layout and the least nanoseconds of interleaved rounds.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <deltac.h>
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "unwinder.h"

#define LAYOUTS 3
#define ROUNDS 15

static const char *const layouts[LAYOUTS] = { "native", "otel-2024", "otel-2026" };
static struct deltac_maps *maps[LAYOUTS];
static struct bpf_object *objects[LAYOUTS];
static struct deltac_error error;

static __u32 addresses[1 << 22];
static size_t address_count;

/* One address in each row that every layout can express. */
static int note_row(void *context, __u64 start, __u64 end, const struct deltac_rule *rule)
{
	(void)context;
	if (rule->kind == DELTAC_FRAME && rule->cfa.form == DELTAC_CFA_REGISTER &&
	    (rule->cfa.reg == DELTAC_X86_64_SP || rule->cfa.reg == DELTAC_X86_64_FP) &&
	    rule->ra.place == DELTAC_AT_CFA && rule->ra.offset == -8 && end <= UINT32_MAX)
		addresses[address_count++] = start + random() % (end - start);
	return address_count == sizeof(addresses) / sizeof(*addresses);
}

static void put_questions(const struct deltac_blob *blob)
{
	static struct question questions[QUESTIONS];
	static __u32 keys[QUESTIONS];

	address_count = 0;
	deltac_blob_for_each(blob, note_row, NULL);
	if (!address_count)
		errx(1, "a file has no x86-64 rules");
	for (__u32 i = 0; i < QUESTIONS; i++) {
		__u32 address = addresses[random() % address_count];

		keys[i] = i;
		questions[i].masked_address = address ^ (i ? questions[i - 1].answer : 0);
		questions[i].answer = answer_of(deltac_blob_lookup(blob, address));
	}
	for (int i = 0; i < LAYOUTS; i++)
		if (bpf_map_update_batch(bpf_object__find_map_fd_by_name(objects[i], "questions"),
					 keys, questions, &(__u32){ QUESTIONS }, NULL))
			err(1, "cannot store the questions");
}

static double run_once(int layout, const char *name, struct job job)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &job, .ctx_size_in = sizeof(job));
	struct bpf_object *object = objects[layout];
	struct result result;

	if (bpf_prog_test_run_opts(bpf_program__fd(bpf_object__find_program_by_name(object, name)),
				   &options) ||
	    options.retval ||
	    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "results"), &(__u32){ 0 },
				&result))
		err(1, "cannot run %s", name);
	if (result.wrong)
		errx(1, "%s: %llu wrong results in layout %s", name, result.wrong, layouts[layout]);
	return (double)result.ns / (double)(result.frames ?: QUESTIONS);
}

static void compare(const char *subject, const char *program, struct job job)
{
	double least[LAYOUTS];

	for (int round = 0; round < ROUNDS; round++)
		for (int i = 0; i < LAYOUTS; i++) {
			double ns = run_once(i, program, job);

			least[i] = round && least[i] < ns ? least[i] : ns;
		}
	for (int i = 0; i < LAYOUTS; i++)
		printf("%s\t%s\t%.1f\n", subject, layouts[i], least[i]);
}

static __attribute__((noinline)) void walk_from_depth(int levels)
{
	if (levels)
		walk_from_depth(levels - 1);
	else
		compare("frame", "unwind", (struct job){ 0 });
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: unwinder OBJECT FILE...");
	for (int i = 0; i < LAYOUTS; i++) {
		struct deltac_maps_options options = { sizeof(options), .layout = layouts[i],
						       .flags = DELTAC_PRIVATE_MAPS };

		if (!(objects[i] = bpf_object__open(argv[1])))
			err(1, "%s", argv[1]);
		if (!(maps[i] = deltac_maps_open(&options, &error)) ||
		    deltac_maps_bind(maps[i], objects[i], &error) ||
		    deltac_maps_add_process(maps[i], getpid(), &error))
			errx(1, "%s", error.cause);
		if (bpf_object__load(objects[i]))
			err(1, "cannot load %s", argv[1]);
	}
	for (char **path = argv + 2; *path; path++) {
		struct deltac_blob *blob = deltac_compile(*path, NULL, &error);

		for (int i = 0; i < LAYOUTS; i++)
			if (!blob || deltac_maps_load(maps[i], blob, &error))
				errx(1, "%s: %s", *path, error.cause);
		put_questions(blob);
		compare(*path, "look_up", (struct job){ deltac_blob_id(blob) });
		deltac_blob_free(blob);
	}
	walk_from_depth(36);
	return 0;
}
