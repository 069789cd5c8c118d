/*
 * One file's DWARF, opened for libdw. A struct dwarf_file owns the libelf and libdw
 * handles, and borrows the descriptor. A zeroed value may be closed.
 */
#ifndef SYMBOLS_DWARF_FILE_H
#define SYMBOLS_DWARF_FILE_H

#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "elf/image.h"

struct dwarf_file {
	Elf *elf;
	Dwarf *dwarf;
	VEC(void *) buffers; /* the sections that libelf could not decompress itself */
	/* From .gnu_debugaltlink or .debug_sup: the file with what dwz found common. Or NULL. */
	const char *common_path;
	struct build_id common_id, own_id;
};

/* The section of debugging entries, if it has contents; for debug_file_find. */
const Elf64_Shdr *dwarf_entries_section(const struct image *image);

bool dwarf_file_open(struct dwarf_file *dwarf, const struct file *file, struct deltac_error *err);
/* The same without `dwarf`, for a file of split DWARF. */
bool dwarf_file_open_sections(struct dwarf_file *dwarf, const struct file *file,
			      struct deltac_error *err);
void dwarf_file_close(struct dwarf_file *dwarf);

/*
 * A section as libdw reads it, in memory that may be written; empty if there is none. If `after` is
 * given, the search begins past *after, and sets that to the section or to NULL.
 */
struct cursor dwarf_file_section(const struct dwarf_file *dwarf, const char *name, Elf_Scn **after);

#endif
