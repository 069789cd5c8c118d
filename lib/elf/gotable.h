/*
 * Finds and reads .gopclntab, the table of functions that Go's linker writes for the runtime.
 * The caller frees go_table.bytes.
 */
#ifndef ELF_GOTABLE_H
#define ELF_GOTABLE_H

#include "elf/image.h"

#define GO_MAGIC_1_2 0xfffffffb
#define GO_MAGIC_1_16 0xfffffffa
#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

/*
 * The Go runtime's pcHeader, as of Go 1.18; older ones are converted to it. Each *_at is an offset
 * from the start of the table.
 */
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
	bool is_go; /* also if its table cannot be read */
};

/*
 * Before Go 1.18, the list of functions and their records have addresses and offsets of 8 bytes,
 * and text_start is 0.
 */
static inline bool go_header_is_old(const struct go_header *header)
{
	return header->magic == GO_MAGIC_1_2 || header->magic == GO_MAGIC_1_16;
}

/* The offset of the list of functions. Their records' offsets count from functions_at. */
static inline uint64_t go_header_list_at(const struct go_header *header)
{
	return header->magic == GO_MAGIC_1_2 ? 16 : header->functions_at;
}

/*
 * Fills a zeroed table; finding none is not a failure. If no section is named .gopclntab, the
 * segments are searched in a file that has .go.buildinfo or no sections. They are also searched
 * in one with a Go note and no CFI, because obfuscators rename sections.
 */
bool go_table_read(const struct image *image, bool has_cfi, struct go_table *table,
		   struct deltac_error *err);

/* The start of runtime.moduledata, after relocation. What lies past its segment is 0. */
struct go_module {
	uint64_t words[64];
};

/* False if it cannot be found. */
bool go_module_read(const struct image *image, const struct go_table *table,
		    struct go_module *module);

#endif
