/* Looks single functions up in .eh_frame, without compiling the others. */
#include "runtimes/functions.h"

#include "ehframe/interpret.h"

#define MAX_DISASSEMBLY_BYTES (1U << 20)

void functions_free(struct functions *functions)
{
	records_free(&functions->records);
	frames_free(&functions->frames);
}

static const struct fde *fde_at(struct functions *functions, uint64_t vaddr)
{
	const fde_vec *fdes = &functions->records.fdes;
	struct deltac_error ignored;
	size_t before;

	if (!functions->tried && frames_read(functions->image, &functions->frames, &ignored) &&
	    functions->frames.len)
		records_find(&functions->records, functions->image, functions->frames.at, &ignored);
	functions->tried = true;
	before = vec_count_up_to(fdes, vaddr);
	return before && vaddr - fdes->at[before - 1].start < fdes->at[before - 1].size
		       ? &fdes->at[before - 1]
		       : NULL;
}

struct range functions_find(struct functions *functions, uint64_t vaddr)
{
	const struct fde *fde = fde_at(functions, vaddr);

	return fde ? (struct range){ fde->start, fde->start + fde->size } : (struct range){ 0 };
}

struct range functions_largest_gap(struct functions *functions)
{
	const fde_vec *fdes = &functions->records.fdes;
	struct range largest = { 0 };

	fde_at(functions, 0);
	for (size_t i = 1; i < fdes->len; i++) {
		const struct range gap = { fdes->at[i - 1].start + fdes->at[i - 1].size,
					   fdes->at[i].start };

		if (gap.end - gap.start > largest.end - largest.start &&
		    image_code_at(functions->image, gap.start - 1) ==
			    image_code_at(functions->image, gap.end))
			largest = gap;
	}
	return largest;
}

struct deltac_rule functions_rule_at(struct functions *functions, uint64_t vaddr)
{
	const struct fde *fde = fde_at(functions, vaddr);
	scoped(table_free) struct table table = { 0 };
	scoped(interpreter_drop) struct interpreter *interpreter = NULL;
	struct record_faults faults = { 0 };
	struct deltac_error ignored;

	table_init(&table, functions->image->arch);
	if (!fde || !(interpreter = interpreter_new(&functions->records, &table,
						    DELTAC_FROM_EH_FRAME, true, &faults)))
		return (struct deltac_rule){ 0 };
	interpret_fdes(interpreter, fde, fde + 1);
	return table_finish(&table, &ignored) ? *table_lookup(&table, vaddr)
					      : (struct deltac_rule){ 0 };
}

static bool add_range(struct deltac_runtime *runtime, struct range range)
{
	for (size_t i = 0; range.end && i < DELTAC_LOOP_RANGES; i++) {
		if (runtime->loops[i].end && runtime->loops[i].start != range.start)
			continue;
		runtime->loops[i].start = range.start;
		runtime->loops[i].end = range.end;
		return true;
	}
	return false;
}

bool functions_add_loop(struct functions *functions, uint64_t vaddr, struct deltac_runtime *runtime)
{
	const struct range hot = functions_find(functions, vaddr);
	scoped(disassembly_free) struct disassembly listing = disassembly_of(functions->image, hot);

	if (!add_range(runtime, hot))
		return false;
	/* A function with a stack frame makes no conditional tail call, so this is its cold part.
	 */
	while (disassembly_next(&listing))
		if (listing.insn.flow == FLOW_BRANCH &&
		    (listing.insn.target < hot.start || listing.insn.target >= hot.end))
			return add_range(runtime, functions_find(functions, listing.insn.target));
	return true;
}

struct disassembly disassembly_of(const struct image *image, struct range range)
{
	struct disassembly listing = { .vaddr = range.start,
				       .arch = image->arch,
				       .start = range.start };

	if (range.end - range.start > MAX_DISASSEMBLY_BYTES ||
	    !image_read(image, range, &listing.code, &(struct deltac_error){ 0 }))
		listing.code.len = 0;
	return listing;
}

bool disassembly_next(struct disassembly *listing)
{
	const size_t at = (listing->vaddr += listing->insn.size) - listing->start;

	if (at >= listing->code.len)
		return false;
	decode(listing->arch, listing->code.at + at, listing->code.len - at, listing->vaddr,
	       &listing->insn);
	return true;
}

void disassembly_free(struct disassembly *listing)
{
	vec_free(&listing->code);
}
