/* The work of `deltac build` for one ELF file. The file and the store stay the caller's. */
#ifndef STORE_BUILD_H
#define STORE_BUILD_H

#include "store/target.h"

struct built {
	char *blob_path; /* in the store or a package; the caller frees it */
	struct blob_info info;
	bool was_written;	 /* false if an existing blob was up to date */
	struct coverage details; /* valid only if was_written */
};

/*
 * Compiles the file and saves its blob, unless the store or a sidecar has one that is up to
 * date. With force it always compiles, and replaces even another file's blob with the same ID.
 */
bool build_into_store(struct store *store, const struct file *file,
		      const struct compile_options *options, bool force, struct built *built,
		      struct deltac_error *err);

/* The same for other hosts: the blob is a permanent one, no sidecar stands in, and no path is
 * noted. */
bool build_for_export(struct store *store, const struct file *file,
		      const struct compile_options *options, bool force, struct built *built,
		      struct deltac_error *err);

/* Always compiles, and uses no store. The caller frees `bytes`, which receive the blob. */
bool build_into_memory(const struct file *file, const struct compile_options *options,
		       struct built *built, byte_vec *bytes, struct deltac_error *err);

#endif
