/* For bench/commands: prints the CPU time of a call of each function of libdeltac. */
#include <deltac.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ADDRESSES 1000

static struct deltac_error err;

static double cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* `succeeds` is evaluated `calls` times, with i counting them. */
#define TIME(name, calls, succeeds)                                           \
	do {                                                                  \
		const double began = cpu_us();                                \
                                                                              \
		for (size_t i = 0; i < (calls); i++)                          \
			if (!(succeeds)) {                                    \
				fprintf(stderr, "%s: %s\n", name, err.cause); \
				exit(1);                                      \
			}                                                     \
		printf("%-40s%12.2f\n", name, (cpu_us() - began) / (calls));  \
	} while (0)

struct rows {
	size_t seen;
	__u64 starts[ADDRESSES];
};

/* Keeps a random sample of the rows with rules, by reservoir sampling. */
static int sample_row(void *context, __u64 start, __u64 end, const struct deltac_rule *rule)
{
	struct rows *rows = context;
	size_t at;

	(void)end;
	if (rule->kind == DELTAC_NONE)
		return 0;
	at = rows->seen < ADDRESSES ? rows->seen : (size_t)random() % (rows->seen + 1);
	rows->seen++;
	if (at < ADDRESSES)
		rows->starts[at] = start;
	return 0;
}

static int pass_row(void *context, __u64 start, __u64 end, const struct deltac_rule *rule)
{
	(void)context, (void)start, (void)end, (void)rule;
	return 0;
}

static struct deltac_blob *time_blobs(const char *elf, const char *saved, struct rows *rows)
{
	struct deltac_blob *blob;
	char text[200];

	TIME("deltac_compile", 1, (blob = deltac_compile(elf, NULL, &err)));
	TIME("deltac_blob_save", 1, deltac_blob_save(blob, saved, &err) == 0);
	TIME("deltac_blob_free", 1, (deltac_blob_free(blob), 1));
	TIME("deltac_blob_open", 1, (blob = deltac_blob_open(saved, &err)));
	TIME("deltac_blob_for_each", 1, deltac_blob_for_each(blob, pass_row, NULL) == 0);
	deltac_blob_for_each(blob, sample_row, rows);
	for (size_t i = rows->seen; i && i < ADDRESSES; i++)
		rows->starts[i] = rows->starts[i - rows->seen];
	TIME("deltac_blob_lookup", ADDRESSES, deltac_blob_lookup(blob, rows->starts[i]));
	TIME("deltac_rule_format", ADDRESSES,
	     deltac_rule_format(deltac_blob_machine(blob),
				deltac_blob_lookup(blob, rows->starts[i]), text, sizeof(text)) > 0);
	return blob;
}

static void time_maps(const struct deltac_maps_options *options, const char *elf,
		      const struct deltac_blob *blob)
{
	struct deltac_maps *maps;

	TIME("deltac_maps_open", 1, (maps = deltac_maps_open(options, &err)));
	TIME("deltac_maps_add_process, new pins", 1,
	     deltac_maps_add_process(maps, getpid(), &err) == 0);
	TIME("deltac_maps_add_process, loaded already", 10,
	     deltac_maps_add_process(maps, getpid(), &err) == 0);
	TIME("deltac_maps_load", 1, deltac_maps_load(maps, blob, &err) == 0);
	TIME("deltac_maps_unload", 1, deltac_maps_unload(maps, deltac_blob_id(blob), &err) == 0);
	TIME("deltac_maps_load_file", 1, deltac_maps_load_file(maps, elf, &err) == 0);
	TIME("deltac_maps_load_file, loaded already", 10,
	     deltac_maps_load_file(maps, elf, &err) == 0);
	TIME("deltac_maps_close", 1, (deltac_maps_close(maps), 1));
}

static void time_names(const struct deltac_symbolizer_options *options, const char *elf,
		       const struct rows *rows)
{
	struct deltac_symbolizer *names;
	__u64 id;

	TIME("deltac_symbolizer_open", 1, (names = deltac_symbolizer_open(options, &err)));
	TIME("deltac_symbolizer_add_file", 1,
	     deltac_symbolizer_add_file(names, elf, &id, &err) == 0);
	TIME("deltac_symbolize, the first", 1, deltac_symbolize(names, id, rows->starts[0], &err));
	TIME("deltac_symbolize", ADDRESSES, deltac_symbolize(names, id, rows->starts[i], &err));
	TIME("deltac_symbolize_frame, the same again", ADDRESSES,
	     deltac_symbolize_frame(names, id, rows->starts[i], &err));
	TIME("deltac_symbolizer_close", 1, (deltac_symbolizer_close(names), 1));
}

int main(int argc, char **argv)
{
	struct deltac_symbolizer_options of_names = { .size = sizeof(of_names) };
	struct deltac_maps_options of_maps = { .size = sizeof(of_maps) };
	static struct rows rows;
	struct deltac_blob *blob;

	if (argc != 5) {
		fputs("Usage: library ELF STORE PIN_DIR NEW_BLOB\n", stderr);
		return 2;
	}
	of_maps.store = of_names.store = argv[2];
	of_maps.pin_dir = of_names.pin_dir = argv[3];
	printf("%-40s%12s\n", "libdeltac", "CPU us");
	blob = time_blobs(argv[1], argv[4], &rows);
	time_maps(&of_maps, argv[1], blob);
	time_names(&of_names, argv[1], &rows);
	deltac_blob_free(blob);
	return 0;
}
