/*
 * The work of `deltac validate --against`: compares every row and every gap of a blob with
 * libdw's evaluation of the file's CFI. All arguments stay the caller's.
 */
#ifndef VALIDATE_AGAINST_LIBDW_H
#define VALIDATE_AGAINST_LIBDW_H

#include "deltas/blob.h"
#include "validate/verdict.h"

/*
 * debug_frames are those of the separate debug file, or NULL. Fails only if the
 * comparison cannot be made; differences are in the verdict.
 */
bool verify_blob(const struct blob *blob, const struct binary *binary,
		 const frame_vec *debug_frames, struct verdict *verdict, struct deltac_error *err);

#endif
