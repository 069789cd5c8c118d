/* Finds the places in PCRE2 that call a compiled pattern. */
#include "runtimes/pcre2/pcre2.h"

#include "runtimes/functions.h"
#include "runtimes/runtime.h"

/* By DWARF's numbers. The pattern's code copies its argument to the first register that it saves,
 * and then the fifth.
 */
static const struct {
	uint32_t first_argument, holders[2];
	int32_t saved_fp;
} conventions[] = {
	[DELTAC_ARCH_X86_64] = { 5, { 6, 3 }, -48 },
	[DELTAC_ARCH_AARCH64] = { 0, { 23, 19 }, -16 },
};

/* Without a stack of the user's, a static function makes room for one, and passes the argument on.
 */
static void add_helper(struct functions *functions, uint64_t vaddr, int64_t offset,
		       struct deltac_pcre2_layout *layout)
{
	scoped(disassembly_free) struct disassembly listing =
		disassembly_of(functions->image, functions_find(functions, vaddr));

	while (disassembly_next(&listing)) {
		struct deltac_rule rule;

		if (listing.insn.flow != FLOW_CALL_INDIRECT)
			continue;
		rule = functions_rule_at(functions, listing.vaddr);
		if (rule.kind == DELTAC_FRAME && rule.cfa.reg == functions->image->arch->sp) {
			layout->calls[1].return_address = listing.vaddr + listing.insn.size;
			layout->calls[1].below_argument = offset + rule.cfa.offset;
		}
		return;
	}
}

void pcre2_find_calls(const struct image *image, struct range jit_match,
		      struct deltac_pcre2_layout *layout)
{
	const uint32_t argument = conventions[image->arch->number].first_argument;
	scoped(functions_free) struct functions functions = { .image = image };
	scoped(disassembly_free) struct disassembly listing = disassembly_of(image, jit_match);
	const struct insn *insn = &listing.insn;
	int64_t offset = -1; /* of the first argument from sp */

	while (disassembly_next(&listing)) {
		for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count;
		     e++)
			if (effect_writes(e, argument))
				offset = e->operation == OP_SET &&
							 effect_is_based_on(e, image->arch->sp)
						 ? e->number
						 : -1;
		if (offset >= 0 && insn->flow == FLOW_CALL_INDIRECT) {
			layout->calls[0].return_address = listing.vaddr + insn->size;
			layout->calls[0].below_argument = offset;
		} else if (offset >= 0 && insn->flow == FLOW_CALL) {
			add_helper(&functions, insn->target, offset, layout);
		}
		offset = insn->flow == FLOW_NEXT ? offset : -1;
	}
	memcpy(layout->holders, conventions[image->arch->number].holders, sizeof(layout->holders));
	layout->saved_fp = conventions[image->arch->number].saved_fp;
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	struct deltac_pcre2_layout *layout = (struct deltac_pcre2_layout *)runtime->own;

	(void)err;
	pcre2_find_calls(image, runtime_export(image, "pcre2_jit_match_8"), layout);
	runtime->version = layout->calls[0].return_address != 0;
	return true;
}

const struct runtime runtime_pcre2 = { .language = "PCRE2", .mark = "j", .find = find };
