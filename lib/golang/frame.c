#include "golang/frame.h"

#define MAX_PASSES 16

/* What may be so on some path to an instruction. */
enum go_fact {
	REACHED = 1,
	FP_UNSAVED = 2,
	FP_CHANGED = 4,	  /* it is no longer the caller's */
	FP_ASTRAY = 8,	  /* it does not point at its own slot */
	SP_ASTRAY = 16,	  /* the frame's size is untrue */
	SP_SWITCHED = 32, /* and that because sp was given a new value */
	LR_UNSAVED = 64,
	LR_CHANGED = 128,
};

#define FACTS_AT_ENTRY (REACHED | FP_UNSAVED | FP_ASTRAY | LR_UNSAVED)

/* What holds for the whole function. Offsets are from the CFA. */
struct shape {
	const struct arch *arch;
	int32_t entry_size; /* the return address that a call pushed */
	int32_t first_size; /* of the frame that the prologue makes */
	int32_t ra_slot;
	int32_t fp_slot; /* 0: none is known */
	bool has_large_frame;
};

static struct deltac_rule plain_rule(const struct shape *shape, int32_t size, uint8_t facts)
{
	struct deltac_rule rule = rule_at_entry(shape->arch, DELTAC_FROM_GO);

	rule.cfa.offset += size;
	if (!(facts & LR_UNSAVED) && rule.cfa.offset >= -shape->ra_slot)
		rule.ra = saved_at_cfa(shape->ra_slot);
	/* On aarch64 the slot lies just below the frame, where callees leave it alone. */
	if (!(facts & FP_UNSAVED) && size > 0 &&
	    rule.cfa.offset + 8 - shape->entry_size >= -shape->fp_slot)
		rule.fp = saved_at_cfa(shape->fp_slot);
	return rule;
}

static struct deltac_rule rule_for(const struct go_frame *frame, const struct shape *shape,
				   const struct go_step *step)
{
	struct deltac_rule rule = plain_rule(shape, step->size, step->facts);
	struct deltac_rule switched = rule_unsupported(DELTAC_WHY_STACK_SWITCH, DELTAC_FROM_GO);

	switched.hint = step->hint;
	/* It never comes back, so even its return is on the other stack. */
	if (step->facts & SP_SWITCHED && frame->hint == DELTAC_HINT_GO_MORESTACK)
		return switched;
	if (step->flow == FLOW_RETURN && !step->size &&
	    !(step->facts & SP_SWITCHED && frame->becomes_root))
		return rule_at_entry(shape->arch, DELTAC_FROM_GO);
	if (step->facts & SP_SWITCHED && frame->becomes_root)
		return rule_of_kind(DELTAC_STOP, DELTAC_FROM_GO);
	if (step->size < 0 || (step->facts & SP_ASTRAY && step->facts & (FP_ASTRAY | FP_UNSAVED)))
		return switched;
	if (step->facts & SP_ASTRAY) {
		rule.cfa.reg = shape->arch->fp;
		rule.cfa.offset = -shape->fp_slot;
	}
	if (rule.ra.place == DELTAC_IN_REG && step->facts & LR_CHANGED)
		return rule_unsupported(DELTAC_WHY_RA, DELTAC_FROM_GO);
	if (rule.fp.place == DELTAC_SAME && step->facts & FP_CHANGED)
		rule.fp = step->facts & FP_UNSAVED ? saved_as(DELTAC_UNDEFINED)
						   : saved_at_cfa(shape->fp_slot);
	return rule;
}

static void change(struct go_step *step, uint8_t sets, uint8_t clears)
{
	step->sets = (step->sets & ~clears) | sets;
	step->clears = (step->clears & ~sets) | clears;
}

static void note_fp(struct shape *shape, const struct effect *effect, int64_t sp_at,
		    struct go_step *step)
{
	bool from_sp = effect_is_based_on(effect, shape->arch->sp);
	int64_t slot = from_sp ? sp_at + effect->number : 0;
	bool is_slot = from_sp && shape->fp_slot && slot == shape->fp_slot;

	if (effect->operation == OP_STORE) {
		if (!shape->entry_size && !shape->fp_slot && !from_sp && effect->number == -8)
			shape->fp_slot = -shape->first_size - 8;
		else if (!shape->fp_slot && from_sp && fits_s32(slot) && slot <= -16 &&
			 effect->number >= (step->size && shape->entry_size ? 0 : -8))
			shape->fp_slot = (int32_t)slot;
		else if (!is_slot)
			return;
		change(step, 0, FP_UNSAVED);
	} else if (effect->operation == OP_LOAD && is_slot) {
		/* The epilogue, which shows that sp is back as well. */
		change(step, FP_ASTRAY, FP_CHANGED | SP_ASTRAY | SP_SWITCHED);
	} else if (effect->operation == OP_SET && is_slot) {
		change(step, FP_CHANGED, FP_ASTRAY);
	} else {
		change(step, FP_CHANGED | FP_ASTRAY, 0);
	}
}

static void note_link(struct shape *shape, const struct effect *effect, int64_t sp_at,
		      struct go_step *step)
{
	bool from_sp = effect_is_based_on(effect, shape->arch->sp);
	bool is_link = effect->reg == shape->arch->link;
	int64_t slot = from_sp ? sp_at + effect->number : -shape->first_size;

	if (effect->operation == OP_STORE && is_link && !shape->ra_slot && slot < 0 &&
	    fits_s32(slot) && (from_sp || (!effect->number && !step->size)))
		shape->ra_slot = (int32_t)slot;
	else if (!from_sp || !shape->ra_slot)
		slot = 1;
	/* Leaves in assembly sometimes use the slot for something else. */
	if (effect->operation == OP_STORE && slot == shape->ra_slot)
		change(step, is_link ? 0 : LR_UNSAVED, is_link ? LR_UNSAVED : 0);
	else if (effect->operation == OP_LOAD && is_link && slot == shape->ra_slot)
		change(step, 0, LR_CHANGED);
	else if (effect_writes(effect, shape->arch->link))
		change(step, LR_CHANGED, 0);
}

/* Notes what an instruction does to the facts, and returns how much it lowers sp by a constant. */
static int64_t note_effects(const struct go_frame *frame, struct shape *shape,
			    const struct insn *insn, struct go_step *step)
{
	const struct arch *arch = shape->arch;
	int64_t sp_at = -(int64_t)step->size - shape->entry_size, lowered = 0;
	bool switches = insn->clobbers >> arch->sp & 1;
	bool is_assembly = frame->function->flags & GO_ASSEMBLY;

	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		if (!shape->entry_size)
			note_link(shape, e, sp_at - lowered, step);
		if (e->reg == arch->fp && e->operation != OP_COMPARE)
			note_fp(shape, e, sp_at - lowered, step);
		else if (!effect_writes(e, arch->sp))
			continue;
		else if (e->operation == OP_SET && effect_is_based_on(e, arch->sp))
			lowered -= e->number;
		else
			switches = true;
	}
	if (insn->clobbers >> arch->fp & 1)
		change(step, FP_CHANGED | FP_ASTRAY, 0);
	/* Compiled code without a frame calls only morestack, which gives x30 back. */
	if (insn_is_call(insn) && (step->size || is_assembly))
		change(step, LR_CHANGED, 0);
	step->moves_sp = switches || lowered;
	if (switches && frame->function->flags & GO_WRITES_SP)
		change(step, SP_ASTRAY | SP_SWITCHED, 0);
	/* A new thread comes out of the call on a stack of its own. */
	if (insn->flow == FLOW_SYSCALL && frame->becomes_root)
		change(step, SP_ASTRAY, 0);
	return lowered;
}

enum cgocall_slot {
	SLOT_G = 1,
	SLOT_DEPTH = 2,
};

/* Which of asmcgocall's slots are filled after an instruction, given those before it. */
static unsigned int note_cgocall_slots(const struct arch *arch, const struct insn *insn,
				       unsigned int slots)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		if (effect_writes(e, arch->sp))
			slots = 0;
		else if (e->operation != OP_STORE || !effect_is_based_on(e, arch->sp))
			continue;
		else if (e->number == DELTAC_ARCH(arch->number, go_cgocall_g_at))
			slots |= SLOT_G;
		else if (e->number == DELTAC_ARCH(arch->number, go_cgocall_depth_at))
			slots |= SLOT_DEPTH;
	}
	return slots;
}

/* A hint promises a certain frame, so code that has another gets none. */
static uint8_t hint_for(const struct go_frame *frame, const struct shape *shape, int32_t size,
			unsigned int slots)
{
	if (frame->hint == DELTAC_HINT_NONE || frame->hint == DELTAC_HINT_GO_MORESTACK)
		return frame->hint;
	if ((int64_t)size + shape->entry_size != DELTAC_ARCH(shape->arch->number, go_switch_cfa))
		return DELTAC_HINT_NONE;
	/* Until its slots are filled, asmcgocall has saved only what systemstack does. */
	return slots == (SLOT_G | SLOT_DEPTH) ? DELTAC_HINT_GO_CGOCALL : DELTAC_HINT_GO_SYSTEMSTACK;
}

static bool list_steps(struct go_frame *frame, struct shape *shape)
{
	uint64_t start = frame->function->range.start, at = start;
	uint64_t end = vec_last(&frame->stretches)->end;
	unsigned int slots = 0;

	frame->steps.len = 0;
	vec_each (stretch, &frame->stretches) {
		/* Where the last jump went, perhaps over data, and the frame's size then. */
		uint64_t landing = 0;
		int64_t landing_size = 0;

		/* The table misses the first half of a large step, and steps made by hand. */
		for (int64_t size = stretch->size; at < stretch->end;) {
			struct go_step step = { .vaddr = at, .size = (int32_t)size };
			struct insn insn;
			int64_t lowered;

			decode(shape->arch, frame->code + (at - start), end - at, at, &insn);
			step.flow = insn.flow;
			step.target = insn.target;
			step.hint = hint_for(frame, shape, stretch->size, slots);
			if (frame->hint == DELTAC_HINT_GO_CGOCALL)
				slots = note_cgocall_slots(shape->arch, &insn, slots);
			lowered = note_effects(frame, shape, &insn, &step);
			/* The sp that such a prologue computes is no switch. */
			if (shape->has_large_frame && !size && at + insn.size == stretch->end &&
			    stretch == frame->stretches.at)
				change(&step, 0, SP_ASTRAY | SP_SWITCHED);
			if (llabs(size + lowered) < GO_FRAME_MAX_BYTES)
				size += lowered;
			if (insn.flow == FLOW_JUMP && at >= landing) {
				landing = insn.target;
				landing_size = size;
			}
			if (!insn_falls_through(&insn) || step.sets & SP_SWITCHED)
				size = stretch->size;
			at = MIN(at + insn.size,
				 at < landing ? MIN(landing, stretch->end) : stretch->end);
			if (at == landing)
				size = landing_size;
			if (!vec_push(&frame->steps, step))
				return false;
		}
	}
	return true;
}

static bool pass_on(struct go_step *to, uint8_t facts)
{
	bool is_news = facts & ~to->facts;

	to->facts |= facts;
	return is_news;
}

/* One pass in address order; true if a jump backwards calls for another. */
static bool spread_facts(struct go_frame *frame)
{
	uint8_t in_body = FACTS_AT_ENTRY;
	bool again = false;

	vec_each (step, &frame->steps) {
		size_t target = vec_count_up_to(&frame->steps, step->target);
		uint8_t after;

		/* Jump tables and recovered panics lead to code that no branch names. */
		if (!step->facts)
			step->facts = step->size ? in_body : FACTS_AT_ENTRY;
		after = (step->facts & ~step->clears) | step->sets;
		if (step->size > 0 && step->flow != FLOW_NEXT && step->flow != FLOW_RETURN)
			in_body = after;
		/* A jump to the entry starts the function afresh. */
		if ((step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH) && target > 1 &&
		    frame->steps.at[target - 1].vaddr == step->target) {
			struct go_step *to = &frame->steps.at[target - 1];
			/* Only the new thread takes the branch after the call that makes it. */
			uint8_t parted = frame->becomes_root && after & SP_ASTRAY ? SP_SWITCHED : 0;

			/* The assembler adds up pushes and pops in address order, and can err. */
			again |= pass_on(to, after | parted |
						     (to->size != step->size ? SP_ASTRAY : 0)) &&
				 to <= step;
		}
		/* A frame does not change by itself: such code follows a call that never returns.
		 */
		if (step != vec_last(&frame->steps) && step->flow != FLOW_JUMP &&
		    step->flow != FLOW_JUMP_INDIRECT && step->flow != FLOW_RETURN &&
		    (step->moves_sp || step[1].size == step->size))
			pass_on(step + 1, after);
	}
	return again;
}

static bool add_by_steps(struct go_frame *frame, struct shape *shape)
{
	uint64_t end = vec_last(&frame->stretches)->end;
	const struct go_step *before = NULL;
	uint32_t rule_id = RULE_NONE;
	size_t passes = 0;

	if (!list_steps(frame, shape))
		return false;
	while (spread_facts(frame))
		if (++passes == MAX_PASSES)
			return true;
	vec_each (step, &frame->steps) {
		if (!before || step->size != before->size || step->facts != before->facts ||
		    step->hint != before->hint || step->flow == FLOW_RETURN ||
		    before->flow == FLOW_RETURN) {
			struct deltac_rule rule = rule_for(frame, shape, step);

			rule_id = table_intern(frame->table, &rule);
		}
		table_add(frame->table, step->vaddr,
			  step == vec_last(&frame->steps) ? end : step[1].vaddr, rule_id);
		before = step;
	}
	return true;
}

/*
 * Compiled x86-64 code saves rbp with the instruction that opens the frame, or
 * the one after, and then leaves it alone; decoding the rest would tell nothing.
 * Returns where it is saved from, or 0.
 */
static uint64_t find_usual_save(const struct go_frame *frame)
{
	const struct arch *arch = frame->table->arch;
	const struct go_stretch *first = frame->stretches.at;
	const uint8_t *after = frame->code + (first->end - frame->function->range.start);
	const struct effect *store;
	struct insn insn;

	if (frame->function->flags || frame->stretches.len < 2 || first->size)
		return 0;
	if (first[1].size == 8 && after[-1] == arch->go_push_fp)
		return first->end;
	decode(arch, after, first[1].end - first->end, first->end, &insn);
	store = insn.effects;
	return insn.effect_count == 1 && store->operation == OP_STORE && store->reg == arch->fp &&
			       effect_is_based_on(store, arch->sp) &&
			       store->number == first[1].size - 8
		       ? first->end + insn.size
		       : 0;
}

static void add_by_stretches(struct go_frame *frame, struct shape *shape, uint64_t saved_from)
{
	uint64_t at = frame->function->range.start;

	shape->fp_slot = -16;
	vec_each (stretch, &frame->stretches) {
		while (at < stretch->end) {
			uint64_t until =
				at < saved_from ? MIN(saved_from, stretch->end) : stretch->end;

			table_add_rule(frame->table, at, until,
				       plain_rule(shape, stretch->size,
						  at >= saved_from ? 0 : FP_UNSAVED));
			at = until;
		}
	}
}

bool go_frame_add_rows(struct go_frame *frame)
{
	struct shape shape = { .arch = frame->table->arch };
	uint64_t saved_from = 0;

	if (shape.arch->link == ARCH_NO_REGISTER) {
		shape.entry_size = 8;
		shape.ra_slot = -8;
		saved_from = find_usual_save(frame);
	}
	vec_each (stretch, &frame->stretches) {
		if (!shape.first_size && stretch->size > 0)
			shape.first_size = stretch->size;
		/* A negative size puts the CFA below sp, which only add_by_steps refuses. */
		if (stretch->size < 0)
			saved_from = 0;
	}
	shape.has_large_frame = shape.arch->go_large_frame_bytes &&
				shape.first_size >= shape.arch->go_large_frame_bytes;
	if (!saved_from)
		return add_by_steps(frame, &shape);
	add_by_stretches(frame, &shape, saved_from);
	return true;
}
