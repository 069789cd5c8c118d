/*
 * Usage: bench/decoders FILE...
 * Compares the quick decoder of x86-64 with Zydis on each instruction of the files' code, decoded
 * from first byte to last. Prints those on which they differ, and then exits with status 1.
 */
#include "../tests/unit/decoders.h"

#include <inttypes.h>
#include <stdio.h>

#include "elf/image.h"

static bool compare_file(const char *path, uint64_t *counts, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(image_close) struct image image = { 0 };
	scoped_free byte_vec bytes = { 0 };

	if (!file_open(&file, path, err) || !image_open(&image, &file, err))
		return false;
	if (image.arch != &arch_x86_64)
		return fail(err, DELTAC_UNSUITABLE, "not for x86-64");
	vec_each (code, &image.code) {
		if (!image_read(&image, *code, &bytes, err))
			return false;
		if (!vec_reserve(&bytes, X86_64_QUICK_BYTES))
			return fail_memory(err);
		memset(bytes.at + bytes.len, 0, X86_64_QUICK_BYTES);
		for (size_t at = 0, size; at < bytes.len; at += size) {
			enum comparison result =
				compare_decoders(bytes.at + at, code->start + at, &size);

			counts[result]++;
			if (result == DIFFERS)
				printf("%s: 0x%" PRIx64 "\n", path, code->start + at);
		}
	}
	return true;
}

int main(int argc, char **argv)
{
	uint64_t counts[DIFFERS + 1] = { 0 };

	for (int i = 1; i < argc; i++) {
		struct deltac_error err = { 0 };

		if (!compare_file(argv[i], counts, &err)) {
			fprintf(stderr, "decoders: %s: %s\n", argv[i], err.cause);
			return 2;
		}
	}
	printf("%" PRIu64 " agree, %" PRIu64 " differ, %" PRIu64 " are left to Zydis\n",
	       counts[AGREES], counts[DIFFERS], counts[LEFT_TO_ZYDIS]);
	return counts[DIFFERS] != 0;
}
