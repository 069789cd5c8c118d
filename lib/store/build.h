/* The work of `deltac build` for one ELF file. */
#ifndef STORE_BUILD_H
#define STORE_BUILD_H

#include "store/target.h"

struct built {
	char *blob_path; /* in the store or a package; the caller frees it */
	struct blob_info info;
	bool was_written; /* and so compiled, which gives the details */
	struct coverage details;
};

/* Compiles the file unless the store or a package has a blob that is as good. */
bool build_into_store(struct store *store, const struct file *file,
		      const struct compile_options *options, bool force, struct built *built,
		      struct deltac_error *err);

/* Compiles it in any case, and uses no store. The caller frees the bytes. */
bool build_into_memory(const struct file *file, const struct compile_options *options,
		       struct built *built, byte_vec *bytes, struct deltac_error *err);

#endif
