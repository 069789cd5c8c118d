/* Random numbers and rules from nrand48, whose sequence POSIX fixes. */
#include "random.h"

struct rng rng_seeded(unsigned int seed)
{
	uint64_t mixed = (seed + 1) * 0x9e3779b97f4a7c15ULL;

	return (struct rng){ { mixed >> 16, mixed >> 32, mixed >> 48 } };
}

uint64_t random_below(struct rng *rng, uint64_t limit)
{
	uint64_t value = 0;

	/* The low bits of this generator have short periods. */
	for (int i = 0; i < 3; i++)
		value = value << 22 | nrand48(rng->state) >> 9;
	return value % limit;
}

uint64_t random_bits(struct rng *rng, unsigned int max_bits)
{
	return random_below(rng, 1ULL << random_below(rng, max_bits + 1));
}

static int32_t random_offset(struct rng *rng)
{
	static const int32_t edges[] = { 0, 8, -8, INT32_MAX, INT32_MIN };

	if (random_one_in(rng, 2))
		return random_among(rng, edges);
	return random_one_in(rng, 2) ? (int32_t)random_bits(rng, 31)
				     : -(int32_t)random_bits(rng, 31);
}

static uint8_t random_register(struct rng *rng, const struct arch *arch)
{
	return random_below(rng, arch_has_register(arch, 31) ? 32 : 16);
}

static struct deltac_saved random_saved(struct rng *rng, const struct arch *arch,
					enum deltac_place lowest)
{
	struct deltac_saved saved =
		saved_as(lowest + random_below(rng, DELTAC_IN_REG + 1 - lowest));

	if (saved.place == DELTAC_AT_REG || saved.place == DELTAC_IN_REG)
		saved.reg = random_register(rng, arch);
	if (saved.place == DELTAC_AT_REG || saved.place == DELTAC_AT_CFA)
		saved.offset = random_offset(rng);
	return saved;
}

static struct deltac_cfa random_cfa(struct rng *rng, const struct arch *arch)
{
	struct deltac_cfa cfa = { .reg = random_register(rng, arch) };

	cfa.offset = random_offset(rng);
	if (random_one_in(rng, 2))
		return cfa;
	cfa.form = DELTAC_CFA_LOADED;
	cfa.addend = random_offset(rng);
	cfa.scale = random_bits(rng, 8);
	cfa.index = cfa.scale ? random_register(rng, arch) : 0;
	return cfa;
}

struct deltac_rule random_rule(struct rng *rng, const struct arch *arch)
{
	enum deltac_source source = 1 + random_below(rng, SOURCE_COUNT - 1);
	struct deltac_rule rule = rule_at_entry(arch, source);

	switch (random_below(rng, 12)) {
	case 0:
		return rule_of_kind(DELTAC_STOP + random_below(rng, arch == &arch_x86_64 ? 3 : 2),
				    source);
	case 1:
		return rule_unsupported(random_below(rng, REASON_COUNT), source);
	case 2:
		rule.cfa = random_cfa(rng, arch);
		return rule;
	case 3:
		rule.ra = random_saved(rng, arch, DELTAC_AT_CFA);
		rule.fp = random_saved(rng, arch, DELTAC_SAME);
		if (arch->extra != ARCH_NO_REGISTER)
			rule.extra = random_saved(rng, arch, DELTAC_UNTRACKED);
		return rule;
	default:
		rule.cfa.offset = 8 * (int32_t)random_below(rng, 64);
		return rule;
	}
}
