/*
 * Decides whether a loaded table may serve a file that has its ID and digests. It may if its author
 * (blobfile/trust.h) is trusted or is the file's own, and else only if the file has the very same
 * rules.
 */
#ifndef PINS_ORIGIN_H
#define PINS_ORIGIN_H

#include "blobfile/trust.h"
#include "pins/registry.h"

/* Sets the hash, unless the author is trusted. Fails only without memory. */
bool origin_hash_rules(struct table_origin *origin, const struct table *table,
		       struct deltac_error *err);
bool origin_has_hash(const struct table_origin *origin);

bool loaded_is_trusted(const struct loaded_file *loaded);
/* `own` is the origin of the file's own table. Without its hash, only the authors decide. */
bool loaded_serves(const struct loaded_file *loaded, const struct table_origin *own);
/* Notes that the table serves such a file. Returns whether that has changed the record. */
bool loaded_note_use(struct loaded_file *loaded, const struct table_origin *own);
/* May the new table serve every file that the old one serves? */
bool loaded_may_pass_on(const struct loaded_file *old, const struct loaded_file *new);

#endif
