/* Random numbers and rules from nrand48, whose sequence POSIX fixes. */
#include "random.h"

struct dice dice_seeded(unsigned int seed)
{
	uint64_t mixed = (seed + 1) * 0x9e3779b97f4a7c15ULL;

	return (struct dice){ { mixed >> 16, mixed >> 32, mixed >> 48 } };
}

uint64_t roll_below(struct dice *dice, uint64_t limit)
{
	uint64_t value = 0;

	/* The low bits of this generator have short periods. */
	for (int i = 0; i < 3; i++)
		value = value << 22 | nrand48(dice->state) >> 9;
	return value % limit;
}

uint64_t roll_bits(struct dice *dice, unsigned int max_bits)
{
	return roll_below(dice, 1ULL << roll_below(dice, max_bits + 1));
}

static int32_t roll_offset(struct dice *dice)
{
	static const int32_t edges[] = { 0, 8, -8, INT32_MAX, INT32_MIN };

	if (roll_one_in(dice, 2))
		return roll_among(dice, edges);
	return roll_one_in(dice, 2) ? (int32_t)roll_bits(dice, 31) : -(int32_t)roll_bits(dice, 31);
}

static uint8_t roll_register(struct dice *dice, const struct arch *arch)
{
	return roll_below(dice, arch_has_register(arch, 31) ? 32 : 16);
}

static struct deltac_saved roll_saved(struct dice *dice, const struct arch *arch,
				      enum deltac_place lowest)
{
	struct deltac_saved saved = saved_as(lowest + roll_below(dice, DELTAC_IN_REG + 1 - lowest));

	if (saved.place == DELTAC_AT_REG || saved.place == DELTAC_IN_REG)
		saved.reg = roll_register(dice, arch);
	if (saved.place == DELTAC_AT_REG || saved.place == DELTAC_AT_CFA)
		saved.offset = roll_offset(dice);
	return saved;
}

static struct deltac_cfa roll_cfa(struct dice *dice, const struct arch *arch)
{
	struct deltac_cfa cfa = { .reg = roll_register(dice, arch) };

	cfa.offset = roll_offset(dice);
	if (roll_one_in(dice, 2))
		return cfa;
	cfa.form = DELTAC_CFA_LOADED;
	cfa.addend = roll_offset(dice);
	cfa.scale = roll_bits(dice, 8);
	cfa.index = cfa.scale ? roll_register(dice, arch) : 0;
	return cfa;
}

struct deltac_rule roll_rule(struct dice *dice, const struct arch *arch)
{
	enum deltac_source source = 1 + roll_below(dice, SOURCE_COUNT - 1);
	struct deltac_rule rule = rule_at_entry(arch, source);

	switch (roll_below(dice, 12)) {
	case 0:
		return rule_of_kind(DELTAC_STOP + roll_below(dice, arch == &arch_x86_64 ? 3 : 2),
				    source);
	case 1:
		return rule_unsupported(roll_below(dice, REASON_COUNT), source);
	case 2:
		rule.cfa = roll_cfa(dice, arch);
		return rule;
	case 3:
		rule.ra = roll_saved(dice, arch, DELTAC_AT_CFA);
		rule.fp = roll_saved(dice, arch, DELTAC_SAME);
		if (arch->extra != ARCH_NO_REGISTER)
			rule.extra = roll_saved(dice, arch, DELTAC_UNTRACKED);
		return rule;
	default:
		rule.cfa.offset = 8 * (int32_t)roll_below(dice, 64);
		return rule;
	}
}
