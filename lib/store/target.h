/* From what a user names, a blob or an ELF file, to its rules. */
#ifndef STORE_TARGET_H
#define STORE_TARGET_H

#include "store/store.h"

struct target_options {
	struct compile_options compile;
	bool save; /* keep in the store what had to be compiled, if it can be written */
};

/* The caller frees the blob in any case. */
bool target_open(struct store *store, const struct file *file, const struct target_options *options,
		 struct blob *blob, struct deltac_error *err);

/* The steps of that for a file that is no blob: open it, look for a blob, and decode or compile. */
bool target_open_input(struct input *input, const struct file *file, struct deltac_error *err);
void target_find(struct store *store, struct input *input, const struct target_options *options,
		 struct stored *found);
bool target_from_input(struct store *store, struct input *input, struct stored *found,
		       const struct target_options *options, struct blob *blob,
		       struct deltac_error *err);

#endif
