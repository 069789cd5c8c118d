/* Maps that a program uses for a long time, and loads one file at a time into. */
#ifndef MAPS_SESSION_H
#define MAPS_SESSION_H

#include "maps/bind.h"
#include "maps/loader.h"

struct session {
	struct loader loader;
};

/* Private maps default to the native layout. A zeroed session may be closed. */
bool session_open(struct session *session, const struct pins_options *options, bool is_private,
		  struct deltac_error *err);
void session_close(struct session *session);

bool session_load(struct session *session, const struct blob *blob, const char *path,
		  struct deltac_error *err);
bool session_bind(struct session *session, struct bpf_object *object, const struct map *processes,
		  struct deltac_error *err);

#endif
