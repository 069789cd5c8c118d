/* Checks that a container image has each layer that its manifests name. */
#ifndef ARCHIVE_MANIFEST_H
#define ARCHIVE_MANIFEST_H

#include <jansson.h>

#include "archive/stream.h"
#include "base/intern.h"

/* What the check needs to know of an archive's members, which may come in any order. */
struct listing {
	struct intern paths; /* their hashes */
	json_t *documents;   /* by path: those that may be manifests */
	size_t document_bytes;
	string_vec markers;
};

#define LISTING_EMPTY ((struct listing){ .paths = INTERN_OF(uint64_t) })

void listing_free(struct listing *listing);
/* `data` is NULL unless the member is a regular file. It is peeked into, and not advanced. */
bool listing_add(struct listing *listing, const char *path, struct stream *data,
		 struct deltac_error *err);

/* True for the files that show a folder to be an image: oci-layout, and Docker's manifest.json. */
bool name_is_image_marker(const char *path);

/* Each fails with the name of the first part that is missing. */
bool image_check_listing(const struct listing *listing, struct deltac_error *err);
bool image_check_folder(const char *marker, struct deltac_error *err);

#endif
