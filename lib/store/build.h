/* Brings one file's blob up to date. */
#ifndef STORE_BUILD_H
#define STORE_BUILD_H

#include "rows/combine.h"
#include "store/store.h"

struct build_options {
	struct compile_options compile;
	const char *output; /* if set, the store is not used */
	bool force;
};

struct built {
	char *blob_path; /* the caller frees it */
	struct blob_info info;
	bool was_written;
	bool has_details;
	struct coverage details;
};

bool build_file(struct store *store, const struct file *file, const struct build_options *options,
		struct built *built, struct deltac_error *err);

#endif
