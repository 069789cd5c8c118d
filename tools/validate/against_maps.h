/* Compares a blob with what an unwinder would find for its file in the kernel's maps. */
#ifndef VALIDATE_AGAINST_MAPS_H
#define VALIDATE_AGAINST_MAPS_H

#include "pins/registry.h"
#include "validate/verdict.h"

/* What the layout cannot express counts as unsupported. */
bool verify_loaded(const struct registry *registry, const struct blob *blob,
		   struct verdict *verdict, struct deltac_error *err);

#endif
