/* The loads, stores and calls in a function's code, which show the offsets that it was built with.
 */
#ifndef RUNTIMES_ACCESSES_H
#define RUNTIMES_ACCESSES_H

#include "runtimes/functions.h"

/* A value is `number`, plus what its origin says. */
enum origin {
	FROM_UNKNOWN,
	FROM_ZERO,  /* a constant, or an address in the file */
	FROM_STACK, /* sp on entry */
	FROM_FIELD, /* it has been loaded through an unknown pointer, at the offset `field` */
};

struct traced {
	enum origin origin;
	int64_t number, field;
};

struct access {
	enum {
		ACCESS_LOAD,
		ACCESS_STORE,
		ACCESS_CALL, /* or a jump out of the code */
		ACCESS_INDIRECT_CALL,
	} kind;
	struct traced address, stored;
	unsigned int size; /* of a load or store */
	struct range instruction;
};

typedef VEC(struct access) access_vec;

/*
 * Goes through the code in the order of its addresses and ignores branches, so a result is a hint
 * to be checked. The caller frees the list, which is short or empty without memory.
 */
access_vec accesses_of(const struct image *image, struct range code);

/* Is it at this offset from a pointer to some struct? */
static inline bool access_is_to_field(const struct access *access, int64_t offset)
{
	return access->address.origin != FROM_ZERO && access->address.origin != FROM_STACK &&
	       access->address.number == offset;
}

#endif
