/* What registers and stack slots hold at an instruction, and the rule that follows from that. */
#ifndef INFER_STATE_H
#define INFER_STATE_H

#include "arch/decode.h"
#include "arch/rule.h"

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_ENTRY,   /* what register `number` held on entry */
	VALUE_STACK,   /* the CFA + number */
	VALUE_ALIGNED, /* sp as it was after it was rounded down, + number */
	VALUE_CONSTANT,
	VALUE_BOUNDED, /* from 0 to number */
	VALUE_FETCHED, /* the word at the fixed address `number` */
	VALUE_TABLE,   /* an entry of state->table, + number */
};

/* The number of VALUE_ENTRY for the return address that an x86-64 call pushed. */
#define ENTRY_RETURN_ADDRESS 32

struct value {
	uint64_t kind : 8;
	int64_t number : 56;
};

#define MAX_SLOTS 20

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
	struct value regs[ARCH_REGISTERS];
	struct effect compared; /* if has_compared: what the flags are of */
	struct effect bounded;	/* if has_bounded: memory that holds at most number2 */
	struct jump_table table;
	bool has_compared, has_bounded;
	bool uses_fp;	 /* the CFA is described by fp while that points into the frame */
	bool is_probing; /* sp is on its way down to where a register points */
	bool made_aligned_call;
	bool had_frame;
	uint8_t slot_count;
	struct slot slots[MAX_SLOTS];
};

/* What an instruction did that bears on trust in the analysis. */
enum state_event {
	STATE_CHANGED = 1,	  /* the rule may have */
	STATE_READ_PRESERVED = 2, /* it used what the caller had in a callee-saved register */
	STATE_SWITCHED = 4,	  /* sp now points at another stack */
	STATE_SP_VARIES = 8,
	STATE_SAVED_DEAD_LINK = 16, /* as the prologue of another function would */
	STATE_LOOKED_OUT =
		32, /* at the caller's frame or registers, as the middle of a function would */
};

static inline struct value value_of(enum value_kind kind, int64_t number)
{
	struct value value = { kind, number };

	return value.number == number ? value : (struct value){ 0 };
}

static inline bool value_equal(struct value a, struct value b)
{
	return a.kind == b.kind && a.number == b.number;
}

void state_at_entry(const struct arch *arch, struct state *state);
void state_copy(struct state *to, const struct state *from);

/* Returns bits of enum state_event. Of a call, only its operand is applied. */
unsigned int state_apply(const struct arch *arch, struct state *state, const struct insn *insn);
void state_after_call(const struct arch *arch, struct state *state);
/* Adds what is known on one side of a branch. */
void state_after_branch(const struct arch *arch, struct state *state, enum condition condition,
			bool taken);

/* Where an indirect jump or call leads. */
struct value state_destination(struct state *state, const struct insn *insn);

/* False if the CFA or the return address is lost. */
bool state_rule(const struct arch *arch, const struct state *state, struct deltac_rule *rule);
/* Is the rule, which may describe the frame otherwise, true in this state? */
bool state_satisfies(const struct arch *arch, const struct state *state,
		     const struct deltac_rule *rule);

/* Are sp and the return address as on entry? */
bool state_is_balanced(const struct arch *arch, const struct state *state);
/* And the callee-saved registers? */
bool state_keeps_convention(const struct arch *arch, const struct state *state);

#endif
