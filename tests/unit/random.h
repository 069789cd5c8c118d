/* Seeded random choices, the same on every machine. A struct dice is the generator's state. */
#ifndef UNIT_RANDOM_H
#define UNIT_RANDOM_H

#include "arch/rule.h"

struct dice {
	unsigned short state[3];
};

struct dice dice_seeded(unsigned int seed);

uint64_t roll_below(struct dice *dice, uint64_t limit);
/* A number below 2^max_bits, with max_bits < 64. The width is drawn first, to favour small ones. */
uint64_t roll_bits(struct dice *dice, unsigned int max_bits);
#define roll_among(dice, array) ((array)[roll_below(dice, ARRAY_LEN(array))])

static inline bool roll_one_in(struct dice *dice, uint64_t count)
{
	return roll_below(dice, count) == 0;
}

/* Any valid rule but "none". Most are the common kind, with the CFA at sp plus a small offset. */
struct deltac_rule roll_rule(struct dice *dice, const struct arch *arch);

#endif
