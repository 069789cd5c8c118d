/*
 * Walks a stack in user space, with the step function that BPF programs use. Rules
 * come from the blobs of an address space, and memory from the walker's callback.
 */
#include <deltac/step.h>

#include "process/space.h"

/* The walk is the first member of its walker, so the two have one address. */
int deltac_read(struct deltac_walk *walk, void *to, __u32 size, __u64 address)
{
	const struct walker *walker = (const struct walker *)walk;

	return !walker->read(walker->context, address, to, size);
}

int deltac_find_rule(struct deltac_walk *walk, __u64 address)
{
	const struct walker *walker = (const struct walker *)walk;
	const struct region *region = space_find(walker->space, address);
	const struct blob *blob;

	walk->rule = (struct deltac_rule){ 0 };
	if (!region)
		return DELTAC_END_NO_MAPPING;
	if (walker->find_jit_rule && region_is_generated(region))
		walker->find_jit_rule(walker->context, address, &walk->rule);
	if (!region->object || walk->rule.kind != DELTAC_NONE)
		return region->is_probe_page ? DELTAC_END_RETURN_PROBE : 0;
	if (walker->wanted && !region->object->tried_rules) {
		*walker->wanted = region->object;
		return DELTAC_END_NO_PROCESS;
	}
	blob = object_rules(walker->objects, region->object);
	if (!blob || blob->info.arch->number != walk->arch)
		return DELTAC_END_NOT_LOADED;
	walk->rule = *table_lookup(&blob->table, address - region->bias);
	return 0;
}

void walker_start(struct walker *walker, const struct arch *arch, const uint64_t *registers,
		  uint64_t stack_top)
{
	struct deltac_walk *walk = &walker->walk;

	walk->arch = arch->number;
	walk->flags = DELTAC_FOLLOW_FP;
	walk->end = DELTAC_END_NOT_YET;
	memcpy(walk->words, registers, DELTAC_ARCH(walk->arch, pt_regs_words) * sizeof(*registers));
	deltac_take_registers(walk, false);
	deltac_set_stack_top(walk, stack_top);
}

/* If the walk has come to the trampoline of uretprobes, moves it to the true return address. */
static void undo_return_probe(struct walker *walker)
{
	struct deltac_walk *walk = &walker->walk;
	const struct region *region = space_find(walker->space, walk->pc);

	if (!region || !region->is_probe_page || region->start != walk->pc)
		return;
	/* Should the search fail, the byte before the trampoline belongs to another VMA. */
	walk->is_exact = true;
	for (size_t i = 0; i < walker->probed_count; i++)
		if (deltac_take_probed_return(walk, &walker->probed[i]))
			break;
}

static bool note_sp(struct walker *walker)
{
	return !walker->sps ||
	       vec_push(walker->sps, walker->walk.regs[deltac_sp_number(&walker->walk)]);
}

void walker_run(struct walker *walker, u64_vec *frames, size_t max_frames)
{
	if (!note_sp(walker))
		walker->walk.end = DELTAC_END_TOO_DEEP;
	while (!walker->walk.end) {
		__u64 frame;

		if (deltac_may_be_trampoline(&walker->walk))
			undo_return_probe(walker);
		if (frames->len >= max_frames || (deltac_step(&walker->walk, &frame) &&
						  !(vec_push(frames, frame) && note_sp(walker))))
			walker->walk.end = DELTAC_END_TOO_DEEP;
	}
}

int walker_step_by_rule(struct walker *walker)
{
	int end = deltac_find_rule(&walker->walk, walker->walk.pc);

	return end ? end : deltac_apply_rule(&walker->walk);
}
