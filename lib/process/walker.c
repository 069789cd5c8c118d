/*
 * The loop over frames in user space, with the step that BPF programs use. Rules
 * come from the blobs of an address space, and memory from the walker's callback.
 */
#include "process/walker.h"

#include <deltac/internal/frames.h>
#include <deltac/internal/step.h>

/* The file's rules are not read yet. No guess gets past this, and the caller repeats the walk. */
#define END_RULES_WANTED DELTAC_END_COUNT

/* The state of walker_run. */
struct interleaving {
	struct deltac_run run;
	struct deltac_runtimes runtimes;
	size_t searched;			       /* regions */
	const uint64_t *recorded[DELTAC_MAX_RUNTIMES]; /* each iterator's next, or NULL */
	uint64_t site;				       /* the runtime's frame that was given last */
};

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

/* A core lacks the read-only parts of a runtime's file, in which many names lie. */
static bool read_constant(const struct walker *walker, const struct deltac_iter *it,
			  uint64_t address, void *to, size_t size)
{
	vec_each (region, &walker->space->regions) {
		const struct object *object = region->object;

		if (!object || region->bias != it->bias || !object->runtime.digest ||
		    object->file.fd < 0)
			continue;
		for (size_t i = 0; i < object->image.segment_count; i++) {
			const Elf64_Phdr *segment = &object->image.segments[i];

			if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
			    address - it->bias - segment->p_vaddr < segment->p_filesz)
				return image_peek(&object->image, address - it->bias, to, size) &&
				       file_is_as_opened(&object->file);
		}
	}
	return false;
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

int deltac_fetch(struct deltac_iter *it, void *to, __u32 size, __u64 address)
{
	const struct walker *walker = it->reader;

	if (walker->read(walker->context, address, to, size) ||
	    (walker->read_runtime && walker->read_runtime(walker->context, address, to, size)) ||
	    read_constant(walker, it, address, to, size))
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
		walker->find_jit_rule(walker->context, address, walk->pc, &walk->rule);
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

void space_find_runtimes(const struct space *space, struct objects *objects)
{
	vec_each (region, &space->regions)
		if (region->object)
			object_runtime(objects, region->object);
}

/* Adds an iterator, and returns true, if the region has a runtime that the walk has not met. */
static bool attach_runtime(struct walker *walker, const struct region *region)
{
	struct deltac_runtimes *all = &walker->interleaving->runtimes;
	const struct deltac_runtime *runtime;
	struct deltac_iter *it;

	/* A walk that may not read files will be repeated. */
	if (!region || !region->object || (walker->wanted && !region->object->tried_runtime) ||
	    !(runtime = object_runtime(walker->objects, region->object)) || !runtime->number ||
	    !(it = deltac_new_iter(all, &walker->walk, region->bias)))
		return false;
	it->runtime = *runtime;
	it->thread_pointer = walker->thread_pointer;
	it->reader = walker;
	it->memo = walker->memo;
	all->count++;
	return walker->has_met_runtime = true;
}

DELTAC_INLINE int deltac_search_runtimes(struct deltac_walk *walk)
{
	struct walker *walker = (struct walker *)walk;
	size_t *searched = &walker->interleaving->searched;

	while (*searched < walker->space->regions.len && walk->end != END_RULES_WANTED) {
		const struct region *region = &walker->space->regions.at[(*searched)++];

		if (attach_runtime(walker, region))
			return 1;
		walker->wants_runtimes |= region->object && !region->object->tried_runtime;
	}
	return 0;
}

DELTAC_INLINE int deltac_step_native(struct deltac_walk *walk, int mode)
{
	struct walker *walker = (struct walker *)walk;
	struct deltac_run *run = &walker->interleaving->run;
	const struct region *region;

	(void)mode;
	if (deltac_may_be_trampoline(walk->pc))
		undo_return_probe(walker);
	region = space_find(walker->space, deltac_rule_address(walk));
	/* A JIT's pages are in no region while it writes to them. */
	if (attach_runtime(walker, region) ||
	    ((!region || region_is_generated(region) ||
	      deltac_needs_builtins_rule(walk, &walker->interleaving->runtimes)) &&
	     deltac_ask_runtimes(walk, &walker->interleaving->runtimes, !region || region->object)))
		return 0;
	walker->wants_runtimes |=
		region && region->object && !region->object->tried_runtime &&
		object_rule_is_ready(region->object, deltac_rule_address(walk) - region->bias);
	run->sp = walk->regs[deltac_sp_number(walk)];
	run->length = deltac_step(walk);
	run->at[0].frame = walk->frame;
	run->at[0].cfa = walk->regs[deltac_sp_number(walk)];
	return (int)run->length;
}

/*
 * Moves the iterator to the first of its recorded frames and anchors from `at` on. `is_own` says
 * whether the last anchor before `at` was this iterator's.
 */
static const uint64_t *seek_recorded(const struct walker *walker, struct deltac_iter *it,
				     const uint64_t *at, bool is_own)
{
	const struct recorded_frames *recorded = &walker->recorded;

	for (; at != recorded->end; at++) {
		const size_t index = deltac_frame_address(*at) >> DELTAC_ANCHOR_BITS;

		if (deltac_is_anchor(*at)) {
			is_own = index < recorded->runtime_count &&
				 recorded->runtimes[index].bias == it->bias;
			it->anchor = *at % (1ULL << DELTAC_ANCHOR_BITS);
		}
		if (is_own && *at & DELTAC_FRAME_INTERPRETED)
			break;
	}
	it->frame = at != recorded->end;
	return it->frame ? at : NULL;
}

DELTAC_INLINE void deltac_begin_interpreted(struct deltac_walk *walk, struct deltac_iter *it)
{
	struct walker *walker = (struct walker *)walk;
	struct interleaving *state = walker->interleaving;
	const struct recorded_frames *recorded = &walker->recorded;

	if (!recorded->runtimes) {
		(void)DELTAC_RUNTIME_CALL(begin, it, walk);
		return;
	}
	for (size_t i = 0; i < recorded->runtime_count; i++)
		if (recorded->runtimes[i].bias == it->bias)
			it->grouping = recorded->runtimes[i].grouping;
	state->recorded[it - state->runtimes.iters] =
		seek_recorded(walker, it, recorded->start, false);
}

DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *walk, struct deltac_iter *it)
{
	struct walker *walker = (struct walker *)walk;
	struct interleaving *state = walker->interleaving;
	const uint64_t **next = &state->recorded[it - state->runtimes.iters];

	if (*next) {
		state->site = **next;
		*next = seek_recorded(walker, it, *next + 1, true);
		return !deltac_is_anchor(state->site);
	}
	if (!deltac_iter_next(it))
		return 0;
	state->site = deltac_iter_site(it);
	/* Without memory for its name, the frame is "[unknown]". */
	if (!it->is_repeat)
		frame_names_add(walker->names, state->site, &it->name, it->line);
	return 1;
}

void walker_run(struct walker *walker, u64_vec *frames, size_t max_frames)
{
	struct interleaving state = { 0 };

	walker->interleaving = &state;
	for (size_t passes = DELTAC_PASSES(max_frames);; passes--) {
		int found = deltac_next_frame(&walker->walk, &state.run, &state.runtimes,
					      max_frames, DELTAC_WITH_FRAMES);
		uint64_t frame = found == DELTAC_FOUND_NATIVE ? state.run.at[0].frame : state.site;

		if (found == DELTAC_FOUND_END)
			break;
		if (!passes || (found != DELTAC_FOUND_NOTHING &&
				(frames->len >= max_frames || !vec_push(frames, frame)))) {
			walker->walk.end = DELTAC_END_TOO_DEEP;
			break;
		}
	}
	walker->interleaving = NULL;
}

int walker_step_by_rule(struct walker *walker)
{
	int end = deltac_find_rule(&walker->walk, walker->walk.pc);

	return end ? end : deltac_apply_rule(&walker->walk);
}
