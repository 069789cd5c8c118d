/*
 * Finds and reads .gopclntab, the table of functions that Go's linker writes for the runtime.
 * The caller frees go_table.bytes.
 */
#ifndef ELF_GOTABLE_H
#define ELF_GOTABLE_H

#include "elf/image.h"

#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

/* The Go runtime's pcHeader. Each *_at is an offset from the start of this header. */
struct go_header {
	uint32_t magic;
	uint8_t zero[2];
	uint8_t quantum, pointer_size;
	uint64_t function_count, file_count;
	uint64_t text_start;
	uint64_t names_at, units_at, files_at, values_at, functions_at;
};

struct go_table {
	byte_vec bytes;		 /* empty: the file has none that can be used */
	struct go_header header; /* validated, with text_start filled in */
	uint64_t vaddr;
	const char *problem; /* set if this is a Go binary whose table is unusable */
};

/*
 * Fills a zeroed table; finding none is not a failure. If no section is named .gopclntab, the
 * segments are searched in a file that has .go.buildinfo or no sections. They are also searched
 * in one with a Go note and no CFI, because obfuscators rename sections.
 */
bool go_table_read(const struct image *image, bool has_cfi, struct go_table *table,
		   struct deltac_error *err);

/* A word of the table's runtime.moduledata, after relocation; 0 if that cannot be found. */
uint64_t go_module_word(const struct image *image, const struct go_table *table, size_t offset);

#endif
