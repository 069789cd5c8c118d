/* The blobs that packages install. */
#ifndef STORE_SIDECARS_H
#define STORE_SIDECARS_H

#include "store/stored.h"

#define SIDECAR_DIR "/usr/lib/deltac"

struct sidecar {
	uint64_t key;
	char *path;
};

typedef VEC(struct sidecar) sidecar_vec;

/* Lists SIDECAR_DIR/PACKAGE/ID.deltac, sorted by key. */
bool sidecars_find(sidecar_vec *sidecars, struct deltac_error *err);
void sidecars_free(sidecar_vec *sidecars);

/* Keeps *best unless one of them matches the input and is better. */
void sidecars_pick(const sidecar_vec *sidecars, struct input *input, warning_sink *warn,
		   struct stored *best);
/* The same for those that are installed in the container that the input comes from. */
void sidecars_pick_in_container(struct input *input, warning_sink *warn, struct stored *best);

/* Can others write to the folder that holds it? */
bool sidecar_is_exposed(const char *path);

#endif
