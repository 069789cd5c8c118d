/* Gathers the starts of the functions whose rules come from a debug file, for blob_set_starts. */
#ifndef COMPILE_STARTS_H
#define COMPILE_STARTS_H

#include "compile/compile.h"

/* Appends the start of each FDE. */
bool starts_add_fdes(const struct image *image, const frame_vec *frames, u64_vec *starts,
		     struct deltac_error *err);

/*
 * Appends those of an earlier blob that lie in its rows from a debug file. If it is too old to have
 * them, inference stands in, unless the options forbid that.
 */
bool starts_add_earlier(struct input *input, const struct compile_options *options, u64_vec *starts,
			struct deltac_error *err);

#endif
