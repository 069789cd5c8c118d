/* Finds the table that the Go linker writes for the runtime, .gopclntab, and reads its bytes. */
#ifndef ELF_GOTABLE_H
#define ELF_GOTABLE_H

#include "elf/image.h"

#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

/* The offsets count from the header. */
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
	struct go_header header; /* checked, and with text_start filled in */
	const char *problem;	 /* why it cannot be used, if the file is Go's all the same */
};

/* A file without CFI is searched even if no section speaks of Go: some tools garble the names. */
bool go_table_read(const struct image *image, bool has_cfi, struct go_table *table,
		   struct deltac_error *err);

#endif
