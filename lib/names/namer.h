/*
 * Names frames that are given as a file ID and an ELF address, as deltac_trace gives them.
 * A namer owns its store, and an object for each file, of which only some are open at a time.
 * It is for one thread at a time, and must not be moved.
 */
#ifndef NAMES_NAMER_H
#define NAMES_NAMER_H

#include "layout/array_view.h"
#include "names/finder.h"
#include "names/late.h"

struct named_file {
	uint64_t key;
	struct object *object; /* NULL if the file was never found */
	struct deltac_error err;
	uint64_t tried_ns; /* when it was last looked for, or compared with the pins */
	bool is_given;	   /* the caller has named the file, which is then kept open */
};

struct namer {
	struct store store;
	struct objects objects;
	struct finder finder;
	VEC(struct named_file) files; /* sorted by key */
	struct naming naming;
	const char *path;	 /* of the file that `naming` is for */
	uint64_t vaddr;		 /* the ELF address that it is for */
	struct array_view names; /* of the pins' deltac_names, or zeroed */
	struct late_files late;
	struct string_pool texts; /* of an interpreted frame */
};

/* It borrows the options' strings. A zeroed namer may be closed, and one that failed to open. */
bool namer_open(struct namer *namer, const char *store_dir, const struct pins_options *pins,
		const struct compile_options *options, struct deltac_error *err);
void namer_close(struct namer *namer);

/* Makes a file known by its ID, and sets that. */
bool namer_add_file(struct namer *namer, const char *path, uint64_t *key, struct deltac_error *err);

/* Sets namer->naming, path and vaddr, which are valid until the next call. */
bool namer_find(struct namer *namer, uint64_t key, uint64_t vaddr, bool inlines,
		struct deltac_error *err);
/*
 * The same for a frame of deltac_trace, with its flags.
 * For an interpreted one, path is its source.
 */
bool namer_find_frame(struct namer *namer, uint64_t key, uint64_t frame, bool inlines,
		      struct deltac_error *err);

#endif
