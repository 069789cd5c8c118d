/* Executes instructions symbolically, in terms of the registers at the pc. */
#include "jit/epilogue.h"

#include <xxhash.h>

#include "arch/decode.h"
#include "tracing/tracee.h"

#define MAX_INSTRUCTIONS 256
#define MAX_INSTRUCTION_BYTES 16
#define MAX_STORES 16
#define CACHE_ENTRIES 4096
/* Other code may come to lie at an address. So this much is compared, at the pc and before the
 * return. */
#define KEY_BYTES 64

struct epilogue_entry {
	uint64_t key;
	uint64_t exit, exit_key; /* 0 if it found no return */
	struct deltac_rule rule;
};

/* base + offset; or with is_loaded, the word that lies there at the pc. */
struct value {
	unsigned int base; /* REG_UNKNOWN if nothing is known */
	bool is_loaded;
	int64_t offset;
};

static const struct value unknown = { .base = REG_UNKNOWN };

struct machine {
	const struct arch *arch;
	unsigned int fp, link;
	struct value regs[REG_UNKNOWN + 1];
	/* Of fp and the link register, as by a prologue that is still to run. */
	struct {
		struct value address, value;
	} stores[MAX_STORES];
	size_t store_count;
};

static bool is_sum(struct value value)
{
	return value.base != REG_UNKNOWN && !value.is_loaded;
}

static struct value load(const struct machine *m, struct value address)
{
	if (!is_sum(address))
		return unknown;
	for (size_t i = m->store_count; i--;)
		if (m->stores[i].address.base == address.base &&
		    m->stores[i].address.offset == address.offset)
			return m->stores[i].value;
	address.is_loaded = true;
	return address;
}

static void apply(struct machine *m, const struct effect *e)
{
	struct value sum = m->regs[e->base];

	sum.offset += is_sum(sum) ? (int32_t)e->number : 0;
	if (!is_sum(sum) || e->index != REG_ZERO || e->size != 8 || e->number != (int32_t)e->number)
		sum = unknown;
	if (e->operation == OP_STORE && (e->reg == m->fp || e->reg == m->link) &&
	    m->store_count < MAX_STORES) {
		m->stores[m->store_count].address = sum;
		m->stores[m->store_count++].value = m->regs[e->reg];
	}
	if (e->reg < REG_ZERO && effect_writes(e, e->reg))
		m->regs[e->reg] = e->operation == OP_SET    ? sum
				  : e->operation == OP_LOAD ? load(m, sum)
							    : unknown;
}

static void execute(struct machine *m, const struct insn *insn)
{
	for (size_t i = 0; i < insn->effect_count; i++)
		apply(m, &insn->effects[i]);
	for (unsigned int reg = 0; reg < REG_ZERO; reg++)
		if (insn->clobbers >> reg & 1 ||
		    (insn_is_call(insn) && reg != m->arch->sp && reg != m->fp))
			m->regs[reg] = unknown;
}

/* Says where the caller's value of a register is. False if no rule can. */
static bool locate(struct value value, unsigned int reg, struct value cfa,
		   struct deltac_saved *saved)
{
	const int64_t offset = value.offset - cfa.offset;

	if (is_sum(value)) {
		*saved = (struct deltac_saved){ .place = DELTAC_SAME };
		return value.base == reg && !value.offset;
	}
	*saved = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = (int32_t)offset };
	return value.base == cfa.base && offset < 0 && offset == saved->offset;
}

/* For a machine that has come to a return. */
static void take_rule(const struct machine *m, struct deltac_rule *rule)
{
	const bool has_link = m->link != DELTAC_NO_REGISTER;
	const struct value sp = m->regs[m->arch->sp];
	const struct value cfa = { sp.base, false, sp.offset + (has_link ? 0 : 8) };
	struct deltac_rule found = {
		.kind = DELTAC_FRAME,
		.source = DELTAC_FROM_INFERENCE,
		.cfa = { .reg = cfa.base, .offset = (int32_t)cfa.offset },
		.extra.place = DELTAC_UNDEFINED,
	};

	if (!is_sum(sp) || (sp.base != m->arch->sp && sp.base != m->fp) || sp.offset < 0 ||
	    cfa.offset != found.cfa.offset ||
	    !locate(has_link ? m->regs[m->link] : load(m, sp), m->link, cfa, &found.ra) ||
	    !locate(m->regs[m->fp], m->fp, cfa, &found.fp))
		return;
	if (found.ra.place == DELTAC_SAME)
		found.ra = (struct deltac_saved){ .place = DELTAC_IN_REG, .reg = m->link };
	*rule = found;
}

/* A jump through a register may be a switch, but one through a slot leaves the method. */
static bool leaves(const struct insn *insn)
{
	return insn->flow == FLOW_RETURN ||
	       (insn->flow == FLOW_JUMP_INDIRECT && insn->effect_count &&
		insn->effects[0].operation == OP_LOAD && insn->effects[0].index == REG_ZERO);
}

/* Takes no conditional branch, except the last that it has passed if it meets a dead end. Returns
 * the address of the return, or 0. */
static uint64_t follow(struct tracee_memory *memory, uint64_t pc, struct deltac_rule *rule)
{
	const struct arch *arch = arch_of_host();
	struct machine m = { .arch = arch,
			     .fp = DELTAC_ARCH(arch->number, fp),
			     .link = DELTAC_ARCH(arch->number, link) };
	struct machine at_branch = m;
	uint8_t code[MAX_INSTRUCTION_BYTES];
	uint64_t branch = 0;
	struct insn insn;

	for (unsigned int reg = 0; reg <= REG_UNKNOWN; reg++)
		m.regs[reg] = reg < REG_ZERO ? (struct value){ .base = reg } : unknown;
	for (int i = 0; i < MAX_INSTRUCTIONS && tracee_memory_read(memory, pc, code, sizeof(code));
	     i++) {
		decode_code(arch, code, sizeof(code), pc, &insn);
		if (leaves(&insn)) {
			take_rule(&m, rule);
			return pc;
		}
		execute(&m, &insn);
		if (insn.flow == FLOW_BRANCH) {
			branch = insn.target;
			at_branch = m;
		}
		pc = insn.flow == FLOW_JUMP ? insn.target : pc + insn.size;
		if (insn.flow != FLOW_JUMP && !insn_falls_through(&insn)) {
			pc = branch;
			m = at_branch;
			branch = 0;
		}
	}
	return 0;
}

/* 0 if the code cannot be read. */
static uint64_t key_of(struct tracee_memory *memory, uint64_t address)
{
	uint8_t code[KEY_BYTES];

	return tracee_memory_read(memory, address, code, sizeof(code))
		       ? XXH3_64bits_withSeed(code, sizeof(code), address)
		       : 0;
}

void epilogue_find_rule(struct epilogue_cache *cache, pid_t pid, uint64_t pc,
			struct deltac_rule *rule)
{
	struct tracee_memory memory = { .tid = pid };
	const uint64_t key = key_of(&memory, pc);
	struct epilogue_entry *entry;

	cache->entries = cache->entries ?: calloc(CACHE_ENTRIES, sizeof(*cache->entries));
	if (!cache->entries || !key)
		return;
	entry = &cache->entries[key % CACHE_ENTRIES];
	if (entry->key != key ||
	    (entry->exit && entry->exit_key != key_of(&memory, entry->exit - KEY_BYTES))) {
		*entry = (struct epilogue_entry){ .key = key };
		entry->exit = follow(&memory, pc, &entry->rule);
		entry->exit_key = entry->exit ? key_of(&memory, entry->exit - KEY_BYTES) : 0;
	}
	if (entry->rule.kind != DELTAC_NONE)
		*rule = entry->rule;
}
