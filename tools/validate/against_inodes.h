/* Checks the entries through which deltac_trace finds a loaded file. */
#ifndef VALIDATE_AGAINST_INODES_H
#define VALIDATE_AGAINST_INODES_H

#include "pins/registry.h"
#include "validate/verdict.h"

/*
 * Fails for an entry that would lead a walk astray. Having none is no failure, nor is one
 * that only misses. The pins must not be locked, since it opens users' files.
 */
bool verify_inodes(const struct registry *registry, const struct identity *identity,
		   struct verdict *verdict, struct deltac_error *err);

#endif
