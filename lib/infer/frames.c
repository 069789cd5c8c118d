/* Finds a transition by expanding a frame to a state, applying the instruction, and reducing that.
 */
#include "infer/analysis.h"
#include "infer/values.h"

#define MAX_SAVED 14
#define MAX_FRAMES UINT16_MAX

struct frame_key {
	struct value sp, fp;
	uint32_t intact; /* a bit for each register that has the only copy of the caller's value */
	uint16_t saved_count;
	uint16_t is_saved_by_move; /* so loads from the stack may restore registers */
	struct {
		int32_t offset; /* from the CFA */
		uint32_t reg;
	} saved[MAX_SAVED];
};

static uint32_t preserved_registers(const struct arch *arch)
{
	return arch->callee_saved | (arch->link == ARCH_NO_REGISTER ? 0 : 1U << arch->link);
}

static const struct frame_key *key_of(const struct inference *in, uint32_t frame)
{
	return (const struct frame_key *)in->frames.keys.items.at + frame;
}

static void expand(const struct arch *arch, const struct frame_key *key, struct state *state)
{
	state_clear(state);
	state->regs[arch->sp] = key->sp;
	state->regs[arch->fp] = key->fp;
	state->uses_fp = key->fp.kind == VALUE_STACK;
	for (uint32_t left = key->intact; left; left &= left - 1)
		state->regs[__builtin_ctz(left)] = value_of(VALUE_ENTRY, __builtin_ctz(left));
	for (size_t i = 0; i < key->saved_count; i++)
		state_add_slot(state, value_of(VALUE_STACK, key->saved[i].offset),
			       value_of(VALUE_ENTRY, key->saved[i].reg));
}

void frames_expand(const struct inference *in, uint32_t frame, struct state *state)
{
	expand(in->arch, key_of(in, frame), state);
}

/* A register that has just been saved is given up, so that its uses need no attention. */
static bool reduce(const struct arch *arch, const struct state *state, uint32_t was_intact,
		   struct frame_key *key)
{
	key->sp = state->regs[arch->sp].kind == VALUE_STACK ? state->regs[arch->sp] : UNKNOWN_VALUE;
	key->fp = state->uses_fp ? state->regs[arch->fp] : UNKNOWN_VALUE;
	for (uint32_t left = preserved_registers(arch); left; left &= left - 1)
		if (value_equal(state->regs[__builtin_ctz(left)],
				value_of(VALUE_ENTRY, __builtin_ctz(left))))
			key->intact |= left & -left;
	if (state->slot_count > MAX_SAVED)
		return false;
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++) {
		if (slot->address.kind != VALUE_STACK || !fits_s32(slot->address.number))
			return false;
		key->saved[key->saved_count].offset = (int32_t)slot->address.number;
		key->saved[key->saved_count++].reg = slot->value.number;
		if (slot->value.number < ARCH_REGISTERS)
			key->intact &= ~(was_intact & 1U << slot->value.number);
	}
	return key->sp.kind == VALUE_STACK || key->fp.kind == VALUE_STACK;
}

static uint32_t intern_frame(struct inference *in, const struct frame_key *key)
{
	const struct arch *arch = in->arch;
	struct frames *frames = &in->frames;
	const uint32_t known = intern_find(&frames->keys, key);
	const uint32_t stack = 1U << arch->sp | (key->fp.kind == VALUE_STACK) << arch->fp;
	struct path path;
	struct plain_frame frame;

	if (known != INTERN_NONE)
		return known;
	path.rule_id = RULE_NONE;
	expand(arch, key, &path.state);
	derive_rule(in, &path);
	if (!path.has_key || path.rule_id == RULE_NONE || frames->list.len == MAX_FRAMES)
		return NO_FRAME;
	frame = (struct plain_frame){
		path.rule_id,
		skim_filter_for(arch, key->intact | stack,
				key->intact | (key->is_saved_by_move ? stack : 0)),
		state_is_balanced(arch, &path.state) && state_keeps_convention(arch, &path.state),
		key->sp.kind != VALUE_STACK || (is_aligned_for_call(arch, &path.state) &&
						!call_may_change_rule(arch, &path.state)),
	};
	if (!vec_reserve(&frames->list, 1) || intern_add(&frames->keys, key) == INTERN_NONE) {
		in->lacked_memory = true;
		return NO_FRAME;
	}
	frames->list.at[frames->list.len] = frame;
	return frames->list.len++;
}

static NOINLINE uint32_t find_step(struct inference *in, uint32_t from, const struct insn *insn)
{
	const struct arch *arch = in->arch;
	const struct frame_key *before = key_of(in, from);
	struct frame_key key = { .saved_count = 0 };
	struct state state;

	expand(arch, before, &state);
	if (state_apply(arch, &state, insn) &
		    (STATE_USED_CALLEE_SAVED | STATE_STACK_SWITCHED | STATE_SAVED_CLOBBERED_LINK) ||
	    !reduce(arch, &state, state.slot_count > before->saved_count ? before->intact : 0,
		    &key))
		return NO_FRAME;
	key.is_saved_by_move =
		key.saved_count > 1 &&
		(before->is_saved_by_move ||
		 (key.saved_count > before->saved_count && value_equal(key.sp, before->sp)));
	return intern_frame(in, &key);
}

uint32_t frames_step(struct inference *in, uint32_t from, const uint8_t *code,
		     const struct insn *insn)
{
	struct transition *exact, step = { .from = from, .size = insn->size };

	if (insn->size > sizeof(step.bytes))
		return find_step(in, from, insn);
	step.bytes = transition_bytes(code, insn->size);
	exact = transition_slot(&in->frames, from, step.bytes);
	if (exact->bytes == step.bytes && exact->from == from && exact->size == step.size)
		step.to = exact->to;
	else if ((step.to = find_step(in, from, insn)) == NO_FRAME)
		return NO_FRAME;
	*exact = *transition_slot(&in->frames, from, transition_bytes(code, 4)) = step;
	return step.to;
}

bool frames_init(struct inference *in)
{
	struct frame_key key = { .saved_count = 0 };

	in->frames = (struct frames){ INTERN_OF(struct frame_key),
				      .transitions = calloc(1U << TRANSITION_BITS,
							    sizeof(struct transition)) };
	return in->frames.transitions && reduce(in->arch, &in->at_entry.state, 0, &key) &&
	       intern_frame(in, &key) == FRAME_AT_ENTRY;
}

void frames_end(struct frames *frames)
{
	intern_free(&frames->keys);
	vec_free(&frames->list);
	free(frames->transitions);
}
