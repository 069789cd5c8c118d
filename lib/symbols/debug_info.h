/*
 * Finds a binary's DWARF: in the file itself, in a separate debug file, or on a debuginfod
 * server, and with it the file that dwz has moved common entries to. A struct debug_info
 * owns those files and their index. A zeroed value may be closed.
 */
#ifndef SYMBOLS_DEBUG_INFO_H
#define SYMBOLS_DEBUG_INFO_H

#include "elf/debugfile.h"
#include "symbols/debuginfod.h"
#include "symbols/dwarf_index.h"

/* Where debug files are looked for. It borrows what it points to. */
struct debug_sources {
	const struct debug_search *search;
	struct debuginfod *servers;
	warning_sink *warn;
};

struct debug_info {
	struct debug_file file; /* if it is separate */
	bool is_fetched;
	struct dwarf_file dwarf, common;
	char *path, *folder;	  /* of the file with the DWARF; or NULL */
	struct dwarf_index index; /* without units if there is no DWARF that can be used */
};

/* It cannot fail: a file that is damaged costs a warning. */
void debug_info_open(struct debug_info *info, const struct image *image,
		     const struct debug_sources *sources, struct string_pool *texts);
void debug_info_close(struct debug_info *info);

#endif
