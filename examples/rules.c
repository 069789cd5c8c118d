/*
 * Compiles a file with libdeltac and prints the rules at some addresses.
 *
 *	cc rules.c $(pkg-config --cflags --libs libdeltac) -o rules
 *	./rules /usr/bin/python3 0x4a10f3
 *
 * With DELTAC_PIN_DIR set, it loads the rules into the maps there too.
 */
#include <deltac.h>
#include <stdio.h>
#include <stdlib.h>

static int count_row(void *count, __u64 start, __u64 end, const struct deltac_rule *rule)
{
	if (rule->kind != DELTAC_NONE)
		*(__u64 *)count += end - start;
	return 0;
}

static int load(const struct deltac_blob *blob, const char *pin_dir)
{
	struct deltac_maps_options options = { .size = sizeof(options), .pin_dir = pin_dir };
	struct deltac_error err;
	struct deltac_maps *maps = deltac_maps_open(&options, &err);
	int failed = !maps || deltac_maps_load(maps, blob, &err) != 0;

	if (failed)
		fprintf(stderr, "cannot load: %s\n", err.cause);
	deltac_maps_close(maps);
	return failed;
}

int main(int argc, char **argv)
{
	const char *pin_dir = getenv("DELTAC_PIN_DIR");
	struct deltac_error err;
	struct deltac_blob *blob;
	__u64 bytes = 0;
	int failed;

	if (argc < 2) {
		fprintf(stderr, "usage: rules FILE [ADDRESS...]\n");
		return 2;
	}
	blob = deltac_compile(argv[1], NULL, &err);
	if (!blob) {
		fprintf(stderr, "%s: %s\n", argv[1], err.cause);
		return 1;
	}
	deltac_blob_for_each(blob, count_row, &bytes);
	printf("%016llx has answers for %llu bytes\n", deltac_blob_id(blob), bytes);
	for (int i = 2; i < argc; i++) {
		__u64 address = strtoull(argv[i], NULL, 16);
		char text[128];

		deltac_rule_format(deltac_blob_machine(blob), deltac_blob_lookup(blob, address),
				   text, sizeof(text));
		printf("0x%llx %s\n", address, text);
	}
	failed = pin_dir && load(blob, pin_dir);
	deltac_blob_free(blob);
	return failed;
}
