/*
 * What the libFuzzer targets share. scripts/fuzz says how to add one. The caller frees each
 * byte_vec that a function here returns.
 */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "base/cursor.h"
#include "compile/compile.h"

/* The addresses of fuzz_elf's two sections. seeds.py links its inputs at the same ones. */
#define FUZZ_TABLE_VADDR 0x8000
#define FUZZ_CODE_VADDR 0x100000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void fuzz_failed(const char *file, int line, const char *condition);
#define require(condition) ((condition) ? (void)0 : fuzz_failed(__FILE__, __LINE__, #condition))

/* The lowest bit of an input's first byte picks the machine. */
static inline const struct arch *fuzz_arch(uint8_t first)
{
	return first & 1 ? &arch_aarch64 : &arch_x86_64;
}

/* A copy with no room to spare, so that ASan sees a read past its end. */
byte_vec fuzz_copy(struct cursor bytes);

/* A shared object with that code, and one more section, which may be empty. */
byte_vec fuzz_elf(const struct arch *arch, struct cursor code, const char *table_name,
		  struct cursor table);

/* Each of these aborts if what it names does not hold. */

/* The error has a code and a message, and is not ENOMEM, which no small input may cause. */
void check_refusal(const struct deltac_error *err);
/* The rows are in order and have valid rules; with an image, those lie inside its code. */
void check_table(const struct table *table, const struct image *image);
/* The blob survives being written and read. */
void check_round_trip(struct blob *blob);
/* The file is refused, or compiles to a blob that passes the checks above. */
void check_compile(const void *elf, size_t size, bool infer);

#endif
