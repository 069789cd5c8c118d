/*
 * The abstract state of inference: what registers and stack slots hold before an instruction.
 * state.c and values.h apply instructions to it, and describe.c derives rules from it. A state is a
 * plain value that owns no memory.
 */
#ifndef INFER_STATE_H
#define INFER_STATE_H

#include "arch/decode.h"
#include "arch/rule.h"

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_ENTRY,   /* what register `number` held on entry */
	VALUE_STACK,   /* the CFA + number */
	VALUE_ALIGNED, /* the value that sp got when it was realigned, + number */
	VALUE_CONSTANT,
	VALUE_BOUNDED, /* some value from 0 to number, such as a switch's index */
	VALUE_FETCHED, /* the word at the fixed address `number`, such as a GOT slot */
	VALUE_TABLE,   /* an entry of state->table, + number */
};

/* The `number` of a VALUE_ENTRY that is the return address, where calls push that. */
#define ENTRY_RETURN_ADDRESS 32

struct value {
	union {
		uint64_t bits;
		struct {
			uint64_t kind : 8;
			int64_t number : 56;
		};
	};
};

#define UNKNOWN_VALUE ((struct value){ .bits = 0 })

#define MAX_SLOTS 20

/* An 8-byte stack slot that holds a value which a rule may need. */
struct slot {
	struct value address, value;
};

struct jump_table {
	uint64_t vaddr;
	uint32_t count;
	uint8_t entry_size, scale;
	bool is_signed;
};

struct state {
	struct value regs[REG_UNKNOWN + 1]; /* REG_ZERO and REG_UNKNOWN never change */
	struct effect compared;		    /* if has_compared: the comparison that set the flags */
	struct effect bounded;	/* if has_bounded: a memory operand that is at most number2 */
	uint64_t compared_regs; /* a bit for each register in those two, and maybe for others */
	struct jump_table table;
	bool has_compared, has_bounded;
	bool uses_fp;	 /* base the CFA on fp while that points into the frame */
	bool is_probing; /* inside a stack probe loop, where sp is unknown */
	bool made_aligned_call;
	bool had_frame;	   /* sp has been written on this path */
	size_t slot_count; /* wide, since GCC copies a block that it knows to be short by rep movs
			    */
	int64_t slots_from, slots_to; /* no slot has had a byte at an offset outside these */
	struct slot slots[MAX_SLOTS];
};

/* What state_apply reports about an instruction. Most are signs that the analysis is wrong. */
enum state_event {
	/* The rule may have changed. */
	STATE_CHANGED = 1,
	/* It used the caller's value of a callee-saved register as an address or an operand. */
	STATE_USED_CALLEE_SAVED = 2,
	/* sp got a value that is known not to come from this stack. */
	STATE_STACK_SWITCHED = 4,
	/* sp is not at a fixed distance from the CFA, as after alloca or a realignment. */
	STATE_SP_VARIES = 8,
	/*
	 * It stored a frame record whose link register is not the return address, so the
	 * path has run into the prologue of the next function.
	 */
	STATE_SAVED_CLOBBERED_LINK = 16,
	/*
	 * It accessed memory at or above the CFA, or copied the caller's value of a callee-saved
	 * register. Functions may do so, but it is typical of a start in the middle of one.
	 */
	STATE_TOUCHED_CALLER = 32,
};

/* Gives an unknown value if the number does not fit. */
static inline struct value value_of(enum value_kind kind, int64_t number)
{
	struct value value = { .bits = (uint64_t)number << 8 | kind };

	return value.number == number ? value : UNKNOWN_VALUE;
}

static inline bool value_equal(struct value a, struct value b)
{
	return a.bits == b.bits;
}

static inline struct value return_address(const struct arch *arch)
{
	return value_of(VALUE_ENTRY,
			arch->link == ARCH_NO_REGISTER ? ENTRY_RETURN_ADDRESS : arch->link);
}

/* Makes everything unknown. */
void state_clear(struct state *state);
void state_at_entry(const struct arch *arch, struct state *state);
/* There must be room for it. */
void state_add_slot(struct state *state, struct value address, struct value value);
/* The state in which a rule of kind DELTAC_FRAME is true, and nothing else is known. */
void state_from_rule(const struct arch *arch, const struct deltac_rule *rule, struct state *state);
/* Makes this the CFA, if it is a form that a state can hold. */
void state_assume_cfa(struct state *state, const struct deltac_cfa *cfa);
/* Keeps only what also holds in `other`. True if a register or a slot was given up. */
bool state_meet(struct state *state, const struct state *other);

/* The slow path of state_apply. */
unsigned int state_apply_writes(const struct arch *arch, struct state *state,
				const struct insn *insn);

/*
 * Applies an instruction, and returns bits of enum state_event. For a call, follow it with
 * state_after_call, which forgets the caller-saved registers and the slots below sp.
 */
static inline unsigned int state_apply(const struct arch *arch, struct state *state,
				       const struct insn *insn)
{
	state->has_compared &= !insn->sets_flags;
	return insn->effect_count || insn->clobbers ? state_apply_writes(arch, state, insn) : 0;
}

/* False if a rule with a key is sure to have stayed the same. */
bool state_after_call(const struct arch *arch, struct state *state);
/*
 * Adds what the last comparison implies on the taken or the untaken side of a branch. True if that
 * gives sp a value.
 */
bool state_after_branch(const struct arch *arch, struct state *state, enum condition condition,
			bool taken);

/* Where an indirect jump or call leads. */
struct value state_destination(struct state *state, const struct insn *insn);

/* Derives the rule for this state. False if the CFA or the return address is lost. */
bool state_rule(const struct arch *arch, const struct state *state, struct deltac_rule *rule);
/*
 * A short form of a common rule: states with the same key have the same rule. Such a rule names no
 * register but sp, fp and the link register. The key is 0 for any other, which state_rule gives.
 */
uint64_t state_rule_key(const struct arch *arch, const struct state *state);
/* Is the rule true in this state? It need not be the one that state_rule would give. */
bool state_satisfies(const struct arch *arch, const struct state *state,
		     const struct deltac_rule *rule);

enum truth {
	IS_UNKNOWN,
	IS_TRUE,
	IS_FALSE
};

/* Is this the CFA? It is false only if it leads to another place on the stack. */
enum truth state_judge_cfa(const struct state *state, const struct deltac_cfa *cfa);
/* Locates what a register held on entry. False if that is lost. */
bool state_find_saved(const struct arch *arch, const struct state *state, unsigned int reg,
		      struct deltac_saved *saved);

/* Are sp and the return address as on entry? */
bool state_is_balanced(const struct arch *arch, const struct state *state);
/* Do all callee-saved registers hold the values that they had on entry? */
bool state_keeps_convention(const struct arch *arch, const struct state *state);

#endif
