/* Seeded random choices, the same on every machine. */
#ifndef UNIT_RANDOM_H
#define UNIT_RANDOM_H

#include "arch/rule.h"

struct dice {
	unsigned short state[3];
};

struct dice dice_seeded(unsigned int seed);

uint64_t roll_below(struct dice *dice, uint64_t limit);
/* Below 2 to the max_bits, which is under 64; small numbers are as likely as large ones. */
uint64_t roll_bits(struct dice *dice, unsigned int max_bits);
#define roll_among(dice, array) ((array)[roll_below(dice, ARRAY_LEN(array))])

static inline bool roll_one_in(struct dice *dice, uint64_t count)
{
	return roll_below(dice, count) == 0;
}

/* Any valid rule but "none"; most are the common kind. */
struct deltac_rule roll_rule(struct dice *dice, const struct arch *arch);

#endif
