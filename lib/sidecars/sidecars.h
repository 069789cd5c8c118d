/*
 * Sidecars are the blobs that packages install, as SIDECAR_DIR/PACKAGE/ID.deltac. This module
 * only reads them; package.h writes them. A sidecar_vec owns its paths.
 */
#ifndef SIDECARS_SIDECARS_H
#define SIDECARS_SIDECARS_H

#include "blobfile/stored.h"

#define SIDECAR_DIR "/usr/lib/deltac"

struct sidecar {
	uint64_t key;
	char *path;
};

typedef VEC(struct sidecar) sidecar_vec;

/* Lists the host's sidecars, sorted by key, without opening them. only_key may be NULL. */
bool sidecars_find(sidecar_vec *sidecars, const uint64_t *only_key, struct deltac_error *err);
void sidecars_free(sidecar_vec *sidecars);

/* Replaces *best with any trusted sidecar that matches the input and has a higher rank. */
void sidecars_pick(const sidecar_vec *sidecars, struct input *input, warning_sink *warn,
		   struct stored *best);
/* Like sidecars_pick, for those in the input's container. They are marked as untrusted. */
void sidecars_pick_in_container(struct input *input, warning_sink *warn, struct stored *best);

/* True if we are root and another user can write to the sidecar's folder or one above it. */
bool sidecar_is_exposed(const char *path);

#endif
