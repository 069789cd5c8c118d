/*
 * Combines the frame sizes of a Go function with a forward data-flow analysis of its
 * instructions:
 *
 * 1. list_steps decodes each instruction, and notes which facts it sets and clears.
 * 2. spread_facts propagates the facts along the control flow, to a fixed point.
 * 3. rule_for turns the frame size and the facts at an instruction into its rule.
 *
 * A compiled function that pushes its return address and has the usual prologue needs none of
 * this, and gets its rows from the frame sizes alone.
 */
#include "golang/frame.h"

#define MAX_PASSES 16

/* A fact holds at an instruction if it is true on at least one path to it. */
enum go_fact {
	REACHED = 1,
	FP_UNSAVED = 2, /* the caller's fp has not been stored in its slot */
	FP_CHANGED = 4, /* the register does not hold the caller's fp */
	FP_NOT_AT_SLOT =
		8, /* the register does not point at that slot, so it cannot give the CFA */
	SP_UNRELIABLE = 16, /* sp plus the table's frame size does not give the CFA */
	SP_SWITCHED = 32,   /* the reason for that is a switch to another stack */
	LR_UNSAVED = 64,    /* the return address is not in its slot */
	LR_CHANGED = 128,   /* the link register does not hold the return address */
};

#define FACTS_AT_ENTRY (REACHED | FP_UNSAVED | FP_NOT_AT_SLOT | LR_UNSAVED)

/* The layout of the function's frame. Slots are offsets from the CFA. */
struct frame_layout {
	const struct arch *arch;
	int32_t entry_size; /* the bytes that a call pushes: 8, or 0 with a link register */
	int32_t first_size; /* the size of the frame that the prologue makes */
	int32_t ra_slot;
	int32_t fp_slot;      /* 0: none is known */
	bool has_large_frame; /* see go_large_frame_bytes in struct arch */
};

/* The rule based on sp. A saved value is used only while the frame still covers its slot. */
static struct deltac_rule plain_rule(const struct frame_layout *layout, int32_t size, uint8_t facts)
{
	struct deltac_rule rule = rule_at_entry(layout->arch, DELTAC_FROM_GO);

	rule.cfa.offset += size;
	if (!(facts & LR_UNSAVED) && rule.cfa.offset >= -layout->ra_slot)
		rule.ra = saved_at_cfa(layout->ra_slot);
	/* With a link register, fp's slot is the word below sp, which callees leave alone. */
	if (!(facts & FP_UNSAVED) && size > 0 &&
	    rule.cfa.offset + 8 - layout->entry_size >= -layout->fp_slot)
		rule.fp = saved_at_cfa(layout->fp_slot);
	return rule;
}

static struct deltac_rule rule_for(const struct go_frame *frame, const struct frame_layout *layout,
				   const struct go_step *step)
{
	struct deltac_rule rule = plain_rule(layout, step->size, step->facts);
	struct deltac_rule switched = rule_unsupported(DELTAC_WHY_STACK_SWITCH, DELTAC_FROM_GO);

	switched.hint = step->hint;
	/* morestack never switches back, so even its return instruction is on the system stack. */
	if (step->facts & SP_SWITCHED && frame->hint == DELTAC_HINT_GO_MORESTACK)
		return switched;
	if (step->fp_at && step->facts & FP_CHANGED) {
		if (step->facts & SP_UNRELIABLE) {
			rule.cfa.reg = layout->arch->fp;
			rule.cfa.offset = -step->fp_at;
		}
		rule.fp = step->facts & FP_UNSAVED ? saved_as(DELTAC_UNDEFINED)
						   : saved_at_cfa(layout->fp_slot);
		return rule;
	}
	if (step->flow == FLOW_RETURN && !step->size &&
	    !(step->facts & SP_SWITCHED && frame->becomes_root))
		return rule_at_entry(layout->arch, DELTAC_FROM_GO);
	if (step->facts & SP_SWITCHED && frame->becomes_root)
		return rule_of_kind(DELTAC_STOP, DELTAC_FROM_GO);
	if (step->size < 0 ||
	    (step->facts & SP_UNRELIABLE && step->facts & (FP_NOT_AT_SLOT | FP_UNSAVED)))
		return switched;
	if (step->facts & SP_UNRELIABLE) {
		rule.cfa.reg = layout->arch->fp;
		rule.cfa.offset = -layout->fp_slot;
	}
	if (rule.ra.place == DELTAC_IN_REG && step->facts & LR_CHANGED)
		return rule_unsupported(DELTAC_WHY_RA, DELTAC_FROM_GO);
	if (rule.fp.place == DELTAC_SAME && step->facts & FP_CHANGED)
		rule.fp = step->facts & FP_UNSAVED ? saved_as(DELTAC_UNDEFINED)
						   : saved_at_cfa(layout->fp_slot);
	return rule;
}

static void change(struct go_step *step, uint8_t sets, uint8_t clears)
{
	step->sets = (step->sets & ~clears) | sets;
	step->clears = (step->clears & ~sets) | clears;
}

/*
 * Notes an effect that stores or writes fp. The first store that looks like a prologue's fixes
 * the slot. sp_at is the offset of sp from the CFA.
 */
static void note_fp(struct frame_layout *layout, const struct effect *effect, int64_t sp_at,
		    struct go_step *step)
{
	bool from_sp = effect_is_based_on(effect, layout->arch->sp);
	int64_t slot = from_sp ? sp_at + effect->number : 0;
	bool is_slot = from_sp && layout->fp_slot && slot == layout->fp_slot;

	if (effect->operation == OP_STORE) {
		if (!layout->entry_size && !layout->fp_slot && !from_sp && effect->number == -8)
			layout->fp_slot = -layout->first_size - 8;
		else if (!layout->fp_slot && from_sp && fits_s32(slot) && slot <= -16 &&
			 effect->number >= (step->size && layout->entry_size ? 0 : -8))
			layout->fp_slot = (int32_t)slot;
		else if (!is_slot)
			return;
		change(step, 0, FP_UNSAVED);
	} else if (effect->operation == OP_LOAD && is_slot) {
		/* The epilogue reloads fp from its slot, which shows that sp is right again. */
		change(step, FP_NOT_AT_SLOT, FP_CHANGED | SP_UNRELIABLE | SP_SWITCHED);
	} else if (effect->operation == OP_SET && is_slot) {
		change(step, FP_CHANGED, FP_NOT_AT_SLOT);
	} else {
		change(step, FP_CHANGED | FP_NOT_AT_SLOT, 0);
	}
}

/* Notes what an effect does to the link register and its slot. The first store fixes the slot. */
static void note_link(struct frame_layout *layout, const struct effect *effect, int64_t sp_at,
		      struct go_step *step)
{
	bool from_sp = effect_is_based_on(effect, layout->arch->sp);
	bool is_link = effect->reg == layout->arch->link;
	int64_t slot = from_sp ? sp_at + effect->number : -layout->first_size;

	if (effect->operation == OP_STORE && is_link && !layout->ra_slot && slot < 0 &&
	    fits_s32(slot) && (from_sp || (!effect->number && !step->size)))
		layout->ra_slot = (int32_t)slot;
	else if (!from_sp || !layout->ra_slot)
		slot = 1;
	/* Leaf functions in assembly sometimes use the slot for something else. */
	if (effect->operation == OP_STORE && slot == layout->ra_slot)
		change(step, is_link ? 0 : LR_UNSAVED, is_link ? LR_UNSAVED : 0);
	else if (effect->operation == OP_LOAD && is_link && slot == layout->ra_slot)
		change(step, 0, LR_CHANGED);
	else if (effect_writes(effect, layout->arch->link))
		change(step, LR_CHANGED, 0);
}

/* Notes what an instruction does to the facts, and returns how much it lowers sp by a constant. */
static int64_t note_effects(const struct go_frame *frame, struct frame_layout *layout,
			    const struct insn *insn, bool changes_size, struct go_step *step)
{
	const struct arch *arch = layout->arch;
	int64_t sp_at = -(int64_t)step->size - layout->entry_size, lowered = 0;
	bool switches = insn->clobbers >> arch->sp & 1;
	uint8_t flags = frame->function->flags;
	bool is_assembly = flags & (GO_ASSEMBLY | GO_FLAGS_UNKNOWN);

	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		if (!layout->entry_size)
			note_link(layout, e, sp_at - lowered, step);
		if (e->reg == arch->fp && e->operation != OP_COMPARE)
			note_fp(layout, e, sp_at - lowered, step);
		else if (!effect_writes(e, arch->sp))
			continue;
		else if (e->operation == OP_SET && effect_is_based_on(e, arch->sp))
			lowered -= e->number;
		else
			switches = true;
	}
	if (insn->clobbers >> arch->fp & 1)
		change(step, FP_CHANGED | FP_NOT_AT_SLOT, 0);
	/* Compiled code without a frame calls only morestack, which restores the link register. */
	if (insn_is_call(insn) && (step->size || is_assembly))
		change(step, LR_CHANGED, 0);
	step->moves_sp = switches || lowered;
	/* Go's assembler sets that flag for a write to sp that it does not count in the size. */
	if (switches && (flags & GO_FLAGS_UNKNOWN ? !changes_size : flags & GO_WRITES_SP))
		change(step, SP_UNRELIABLE | SP_SWITCHED, 0);
	/* The child of clone returns from the system call on a stack of its own. */
	if (insn->flow == FLOW_SYSCALL && frame->becomes_root)
		change(step, SP_UNRELIABLE, 0);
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

/* The unwinder assumes a fixed frame size for these hints, so any other size gets none. */
static uint8_t hint_for(const struct go_frame *frame, const struct frame_layout *layout,
			int32_t size, unsigned int slots)
{
	if (frame->hint == DELTAC_HINT_NONE || frame->hint == DELTAC_HINT_GO_MORESTACK)
		return frame->hint;
	if ((int64_t)size + layout->entry_size != DELTAC_ARCH(layout->arch->number, go_switch_cfa))
		return DELTAC_HINT_NONE;
	/* Until its slots are filled, asmcgocall has saved only what systemstack does. */
	return slots == (SLOT_G | SLOT_DEPTH) ? DELTAC_HINT_GO_CGOCALL : DELTAC_HINT_GO_SYSTEMSTACK;
}

static bool is_copy_of_sp(const struct arch *arch, const struct insn *insn)
{
	const struct effect *effect = insn->effects;

	return insn->effect_count == 1 && effect->operation == OP_SET && effect->reg == arch->fp &&
	       effect_is_based_on(effect, arch->sp) && !effect->number;
}

/* The call before a jump back to the entry is to morestack, which restores the link register. */
static void note_morestack(struct go_frame *frame)
{
	struct go_step *call = frame->steps.at + frame->steps.len;

	while (call > frame->steps.at && call[-1].flow == FLOW_NEXT)
		call--;
	if (call > frame->steps.at && call[-1].flow == FLOW_CALL && !call[-1].size)
		call[-1].sets &= ~LR_CHANGED;
}

static bool list_steps(struct go_frame *frame, struct frame_layout *layout)
{
	uint64_t start = frame->function->range.start, at = start;
	uint64_t end = vec_last(&frame->stretches)->end;
	unsigned int slots = 0;
	int32_t fp_at = 0;

	frame->steps.len = 0;
	vec_each (stretch, &frame->stretches) {
		/* Where the last jump went, perhaps over data, and the frame's size then. */
		uint64_t jump_target = 0;
		int64_t size_at_target = 0;

		/*
		 * The table misses the first of two instructions that move sp by a large
		 * amount, and some moves in assembly, so sp is tracked within a stretch too.
		 */
		for (int64_t size = stretch->size; at < stretch->end;) {
			struct go_step step = { .vaddr = at,
						.size = (int32_t)size,
						.fp_at = fp_at };
			struct insn insn;
			int64_t lowered;

			decode(layout->arch, frame->code + (at - start), end - at, at, &insn);
			step.flow = insn.flow;
			step.target = insn.target;
			step.hint = hint_for(frame, layout, stretch->size, slots);
			if (frame->hint == DELTAC_HINT_GO_CGOCALL)
				slots = note_cgocall_slots(layout->arch, &insn, slots);
			lowered = note_effects(frame, layout, &insn, at + insn.size == stretch->end,
					       &step);
			/*
			 * A large frame's prologue sets sp from a scratch register: no stack
			 * switch.
			 */
			if (layout->has_large_frame && !size && at + insn.size == stretch->end &&
			    stretch == frame->stretches.at)
				change(&step, 0, SP_UNRELIABLE | SP_SWITCHED);
			if (frame->copies_sp && is_copy_of_sp(layout->arch, &insn))
				fp_at = -step.size - layout->entry_size;
			if (insn.flow == FLOW_JUMP && insn.target == start)
				note_morestack(frame);
			if (llabs(size + lowered) < GO_FRAME_MAX_BYTES)
				size += lowered;
			if (insn.flow == FLOW_JUMP && at >= jump_target) {
				jump_target = insn.target;
				size_at_target = size;
			}
			if (!insn_falls_through(&insn) || step.sets & SP_SWITCHED)
				size = stretch->size;
			at = MIN(at + insn.size,
				 at < jump_target ? MIN(jump_target, stretch->end) : stretch->end);
			if (at == jump_target)
				size = size_at_target;
			if (!vec_push(&frame->steps, step))
				return false;
		}
	}
	return true;
}

/* Adds facts to a step. True if any was new. */
static bool add_facts(struct go_step *to, uint8_t facts)
{
	bool is_new = facts & ~to->facts;

	to->facts |= facts;
	return is_new;
}

/* Makes one pass in address order. True if a backward jump added facts, so another is needed. */
static bool spread_facts(struct go_frame *frame)
{
	uint8_t in_body = FACTS_AT_ENTRY;
	bool again = false;

	vec_each (step, &frame->steps) {
		size_t target = vec_count_up_to(&frame->steps, step->target);
		uint8_t after;

		/*
		 * No branch leads to the cases of a jump table, or to the code that runs after
		 * a recovered panic. Those get the facts of the latest call or jump within the
		 * frame.
		 */
		if (!step->facts)
			step->facts = step->size ? in_body : FACTS_AT_ENTRY;
		after = (step->facts & ~step->clears) | step->sets;
		if (step->size > 0 && step->flow != FLOW_NEXT && step->flow != FLOW_RETURN)
			in_body = after;
		/* A jump to the entry starts the function afresh. */
		if ((step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH) && target > 1 &&
		    frame->steps.at[target - 1].vaddr == step->target) {
			struct go_step *to = &frame->steps.at[target - 1];
			/* After clone, only the child takes the branch. */
			uint8_t switched =
				frame->becomes_root && after & SP_UNRELIABLE ? SP_SWITCHED : 0;

			/*
			 * Go's assembler sums pushes and pops in address order, ignoring
			 * jumps. If the sizes at the two ends of a jump differ, the table is
			 * wrong.
			 */
			again |= add_facts(to,
					   after | switched |
						   (to->size != step->size ? SP_UNRELIABLE : 0)) &&
				 to <= step;
		}
		/*
		 * If the size changes though sp did not move, control does not fall through:
		 * this is a call that never returns.
		 */
		if (step != vec_last(&frame->steps) && step->flow != FLOW_JUMP &&
		    step->flow != FLOW_JUMP_INDIRECT && step->flow != FLOW_RETURN &&
		    (step->moves_sp || step[1].size == step->size))
			add_facts(step + 1, after);
	}
	return again;
}

static bool add_by_steps(struct go_frame *frame, struct frame_layout *layout)
{
	uint64_t end = vec_last(&frame->stretches)->end;
	const struct go_step *before = NULL;
	uint32_t rule_id = RULE_NONE;
	size_t passes = 0;

	if (!list_steps(frame, layout))
		return false;
	while (spread_facts(frame))
		if (++passes == MAX_PASSES)
			return true;
	vec_each (step, &frame->steps) {
		if (!before || step->size != before->size || step->facts != before->facts ||
		    step->hint != before->hint || step->fp_at != before->fp_at ||
		    step->flow == FLOW_RETURN || before->flow == FLOW_RETURN) {
			struct deltac_rule rule = rule_for(frame, layout, step);

			rule_id = table_intern(frame->table, &rule);
		}
		table_add(frame->table, step->vaddr,
			  step == vec_last(&frame->steps) ? end : step[1].vaddr, rule_id);
		before = step;
	}
	return true;
}

/*
 * Where calls push the return address, compiled code saves fp with the instruction that opens
 * the frame, or with the next one. The slot then stays valid, so the rest need not be decoded.
 * Returns the address from which fp is saved, or 0 if the prologue is of another kind.
 */
static uint64_t find_prologue_fp_save(const struct go_frame *frame)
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

static void add_by_stretches(struct go_frame *frame, struct frame_layout *layout,
			     uint64_t saved_from)
{
	uint64_t at = frame->function->range.start;

	layout->fp_slot = -16;
	vec_each (stretch, &frame->stretches) {
		while (at < stretch->end) {
			uint64_t until =
				at < saved_from ? MIN(saved_from, stretch->end) : stretch->end;

			table_add_rule(frame->table, at, until,
				       plain_rule(layout, stretch->size,
						  at >= saved_from ? 0 : FP_UNSAVED));
			at = until;
		}
	}
}

bool go_frame_add_rows(struct go_frame *frame)
{
	struct frame_layout layout = { .arch = frame->table->arch };
	uint64_t saved_from = 0;

	if (layout.arch->link == ARCH_NO_REGISTER) {
		layout.entry_size = 8;
		layout.ra_slot = -8;
		saved_from = find_prologue_fp_save(frame);
	}
	vec_each (stretch, &frame->stretches) {
		if (!layout.first_size && stretch->size > 0)
			layout.first_size = stretch->size;
		/* A negative size puts the CFA below sp, which only add_by_steps refuses. */
		if (stretch->size < 0)
			saved_from = 0;
	}
	layout.has_large_frame = layout.arch->go_large_frame_bytes &&
				 layout.first_size >= layout.arch->go_large_frame_bytes;
	if (!saved_from)
		return add_by_steps(frame, &layout);
	add_by_stretches(frame, &layout, saved_from);
	return true;
}
