/* Seeded random choices, the same on every machine. A struct rng is the generator's state. */
#ifndef UNIT_RANDOM_H
#define UNIT_RANDOM_H

#include "arch/rule.h"

struct rng {
	unsigned short state[3];
};

struct rng rng_seeded(unsigned int seed);

uint64_t random_below(struct rng *rng, uint64_t limit);
/* A number below 2^max_bits, with max_bits < 64. The width is drawn first, to favour small ones. */
uint64_t random_bits(struct rng *rng, unsigned int max_bits);
#define random_among(rng, array) ((array)[random_below(rng, ARRAY_LEN(array))])

static inline bool random_one_in(struct rng *rng, uint64_t count)
{
	return random_below(rng, count) == 0;
}

/* Any valid rule but "none". Most are the common kind, with the CFA at sp plus a small offset. */
struct deltac_rule random_rule(struct rng *rng, const struct arch *arch);

#endif
