/*
 * Names the addresses of one ELF file, down to the inlined function and the line. Go's
 * table or DWARF gives the frames. The physical function takes its name from the symbol
 * table; else from those; else from the PLT, as NAME@plt; else it is FILE+0xSTART.
 *
 * A symbolizer borrows the image, and owns all strings that it hands out. It is for one
 * thread at a time, and must not be moved.
 */
#ifndef SYMBOLS_SYMBOLIZER_H
#define SYMBOLS_SYMBOLIZER_H

#include "symbols/debug_info.h"
#include "symbols/go_lines.h"
#include "symbols/plt.h"
#include "symbols/starts.h"

struct symbolizer {
	const struct image *image;
	const char *path; /* the caller's */
	warning_sink *warn;
	bool has_warned;
	struct string_pool texts;
	struct symbols symbols;
	struct debug_info debug;
	struct go_lines go;
	struct starts starts;
	struct plt plt;
};

/* Its vector is reused from one address to the next, and the caller frees it. */
struct naming {
	source_frame_vec frames; /* at least one, and each has a function */
	uint64_t start;	 /* of the physical function; the address itself if that is unknown */
	bool is_in_file; /* a segment has the address */
	bool is_named;	 /* else the physical function is FILE+0xSTART */
};

/* It cannot fail: what cannot be read is left out. NULL without memory. */
struct symbolizer *symbolizer_new(const struct image *image, const char *path,
				  const struct debug_sources *sources);
/* Takes NULL too. */
void symbolizer_free(struct symbolizer *symbolizer);

/*
 * False if the debug file has been written to; the caller checks the file itself. libdw maps both,
 * so the symbolizer must then only be freed: a read past a new end would raise SIGBUS.
 */
bool symbolizer_is_current(const struct symbolizer *symbolizer);

/*
 * Without `inlines` there is one frame, whose line lies in the physical function. False
 * without memory.
 */
bool symbolizer_find(struct symbolizer *symbolizer, uint64_t vaddr, bool inlines,
		     const struct start_finder *finder, struct naming *naming);

#endif
