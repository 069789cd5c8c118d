/*
 * The loop over frames in user space, with the step that BPF programs use. Rules
 * come from the blobs of an address space, and memory from the walker's callback.
 */
#include "process/walker.h"

#include <deltac/internal/frames.h>
#include <deltac/internal/step.h>

/* The file's rules are not read yet. No guess gets past this, and the caller repeats the walk. */
#define END_RULES_WANTED DELTAC_END_COUNT

/*
 * Cores and copies of stacks lack the code before a return address, so that is read from its file.
 * A nop there says nothing, since tracers patch calls over nops.
 */
static bool read_code_from_file(const struct walker *walker, uint64_t address, void *to)
{
	const struct place place = space_locate(walker->space, address);
	uint64_t code;

	if (!place.object || !place.object->is_usable || place.object->file.fd < 0 ||
	    !image_peek(&place.object->image, place.vaddr, &code, sizeof(code)) ||
	    !file_is_as_opened(&place.object->file) ||
	    DELTAC_ARCH_CALL(walker->walk.arch, padding_at_end, code))
		return false;
	memcpy(to, &code, sizeof(code));
	return true;
}

/* The walk is the first member of its walker, so the two have one address. */
int deltac_read(struct deltac_walk *walk, void *to, __u32 size, __u64 address)
{
	const struct walker *walker = (const struct walker *)walk;

	if (walker->read(walker->context, address, to, size) ||
	    (size == sizeof(uint64_t) && read_code_from_file(walker, address, to)))
		return 0;
	memset(to, 0, size);
	return 1;
}

int deltac_find_rule(struct deltac_walk *walk, __u64 address)
{
	const struct walker *walker = (const struct walker *)walk;
	const struct region *region = space_find(walker->space, address);
	const struct arch *arch;

	walk->rule = (struct deltac_rule){ 0 };
	if (!region)
		return DELTAC_END_NO_MAPPING;
	if (walker->find_jit_rule && region_is_generated(region)) {
		walker->find_jit_rule(walker->context, address, &walk->rule);
		/* To deoptimise a function, a JIT changes the address at which it goes on. */
		walk->is_unchecked = false;
	}
	if (!region->object || walk->rule.kind != DELTAC_NONE)
		return region->is_probe_page ? DELTAC_END_RETURN_PROBE : 0;
	if (walker->wanted && !object_rule_is_ready(region->object, address - region->bias)) {
		*walker->wanted = (struct place){ region->object, address - region->bias };
		return END_RULES_WANTED;
	}
	arch = object_rule_at(walker->objects, region->object, address - region->bias, &walk->rule);
	if (arch && arch->number == walk->arch)
		return 0;
	walk->rule = (struct deltac_rule){ 0 };
	return DELTAC_END_NOT_LOADED;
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

DELTAC_INLINE int deltac_step_native(struct deltac_walk *walk)
{
	struct walker *walker = (struct walker *)walk;
	const struct deltac_runtime *runtime;
	const struct region *region;

	if (deltac_may_be_trampoline(walk->pc))
		undo_return_probe(walker);
	if (!deltac_step(walk))
		return 0;
	region =
		walker->iter->has_begun ? NULL : space_find(walker->space, frame_site(walk->frame));
	/* A wanted file may not be read yet, and this walk will be repeated. */
	if (!region || !region->object || (walker->wanted && walker->wanted->object) ||
	    !(runtime = object_runtime(walker->objects, region->object)))
		return 1;
	if (!walker->has_met_interpreter || walker->iter->bias != region->bias)
		deltac_note_runtime(walker->iter, runtime, region->bias);
	walker->has_met_interpreter = true;
	return 1;
}

/* Makes the iterator show the next of the recorded frames. */
static void seek_recorded(struct walker *walker)
{
	for (; walker->recorded != walker->recorded_end &&
	       (*walker->recorded & DELTAC_FRAME_ENTRY) == DELTAC_FRAME_ENTRY;
	     walker->recorded++)
		walker->iter->entry_frame = deltac_frame_address(*walker->recorded);
	walker->iter->frame = walker->recorded != walker->recorded_end;
}

DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *walk, struct deltac_interp_iter *iter)
{
	struct walker *walker = (struct walker *)walk;

	if (!walker->thread_pointer) {
		walker->interpreted = *walker->recorded++;
		seek_recorded(walker);
		return 1;
	}
	if (!deltac_interp_next(walk, iter))
		return 0;
	walker->interpreted = deltac_interp_site(iter);
	/* Without memory for its name, the frame is "[unknown]". */
	if (!iter->is_repeat)
		frame_names_add(walker->names, walker->interpreted, &iter->name, iter->line);
	return 1;
}

void walker_run(struct walker *walker, u64_vec *frames, size_t max_frames)
{
	struct deltac_interp_iter iter = { .thread_pointer = walker->thread_pointer };

	walker->iter = &iter;
	seek_recorded(walker);
	for (size_t passes = DELTAC_PASSES(max_frames);; passes--) {
		int found = deltac_next_frame(&walker->walk, &iter);
		uint64_t frame =
			found == DELTAC_FOUND_NATIVE ? walker->walk.frame : walker->interpreted;

		if (found == DELTAC_FOUND_END)
			break;
		if (!passes || (found != DELTAC_FOUND_NOTHING &&
				(frames->len >= max_frames || !vec_push(frames, frame)))) {
			walker->walk.end = DELTAC_END_TOO_DEEP;
			break;
		}
	}
	walker->iter = NULL;
}

int walker_step_by_rule(struct walker *walker)
{
	int end = deltac_find_rule(&walker->walk, walker->walk.pc);

	return end ? end : deltac_apply_rule(&walker->walk);
}
