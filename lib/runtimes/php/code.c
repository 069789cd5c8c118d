#include "runtimes/php/code.h"

#include "runtimes/accesses.h"

#define HYBRID_VM 4 /* what zend_vm_kind returns */
#define MAX_UNLINKED_BYTES 128

/* The DWARF numbers of the hybrid VM's global registers. */
static const struct {
	uint32_t frame, opline;
} vm_registers[] = {
	[DELTAC_ARCH_X86_64] = { 14, 15 },
	[DELTAC_ARCH_AARCH64] = { 27, 28 },
};

uint64_t php_find_key(const struct image *image, struct range function)
{
	scoped_free access_vec accesses = accesses_of(image, function);

	vec_each (access, &accesses)
		if (access->kind == ACCESS_LOAD && access->size == 4)
			return access->address.origin == FROM_ZERO ? access->address.number : 0;
	return 0;
}

/* The instruction's load or store of a word at this displacement or that, or NULL. */
static const struct effect *access_at(const struct insn *insn, enum operation operation,
				      uint64_t one, uint64_t other)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++)
		if (e->operation == operation && e->size == 8 &&
		    ((uint64_t)e->number == one || (uint64_t)e->number == other))
			return e;
	return NULL;
}

/*
 * Sets a range that ends once the resumer has been stored as some frame's caller, or at a jump.
 * Returns the target of a jump or branch on the way, or 0.
 */
static uint64_t follow_to_link(const struct image *image, uint64_t start, size_t index,
			       struct deltac_php_layout *layout)
{
	const uint64_t previous_at = offsetof(struct deltac_php_frame, previous);
	scoped(disassembly_free) struct disassembly listing =
		disassembly_of(image, (struct range){ start, start + MAX_UNLINKED_BYTES });
	const struct insn *insn = &listing.insn;
	uint64_t target = 0;

	while (disassembly_next(&listing) && !insn_writes(insn, layout->resumer_register) &&
	       (insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH || insn->flow == FLOW_JUMP)) {
		const struct effect *link =
			access_at(insn, OP_STORE, previous_at,
				  layout->at.generator_placeholder + previous_at);

		layout->unlinked[index].start = start;
		layout->unlinked[index].end = listing.vaddr + insn->size;
		target = target ?: insn->flow != FLOW_NEXT ? insn->target : 0;
		if ((link && link->reg == layout->resumer_register) || insn->flow == FLOW_JUMP)
			break;
	}
	return target;
}

void php_find_unlinked(const struct image *image, struct range function,
		       struct deltac_php_layout *layout)
{
	scoped(disassembly_free) struct disassembly listing = disassembly_of(image, function);
	const uint64_t offset = layout->at.globals_frame, address = layout->globals + offset;
	unsigned int resumer = REG_UNKNOWN;

	while (disassembly_next(&listing)) {
		const struct effect *load = access_at(&listing.insn, OP_LOAD, offset, address);
		uint64_t branch;

		if (load || (resumer < REG_ZERO && insn_writes(&listing.insn, resumer)))
			resumer = load ? load->reg : REG_UNKNOWN;
		if (resumer >= REG_ZERO || !access_at(&listing.insn, OP_STORE, offset, address))
			continue;
		layout->resumer_register = resumer;
		branch = follow_to_link(image, listing.vaddr + listing.insn.size, 0, layout);
		if (branch)
			follow_to_link(image, branch, 1, layout);
		return;
	}
}

bool php_is_hybrid(const struct image *image, struct range function)
{
	scoped(disassembly_free) struct disassembly listing = disassembly_of(image, function);
	const struct effect *effect = listing.insn.effects;

	while (disassembly_next(&listing))
		if (listing.insn.effect_count && effect->operation == OP_SET &&
		    effect->reg == DELTAC_ARCH(image->arch->number, result) &&
		    effect_is_based_on(effect, REG_ZERO) && effect->number == HYBRID_VM)
			return true;
	return false;
}

/* The rule is that at execute_ex's first jump to the code of an instruction. */
void php_describe_hybrid(struct functions *functions, struct range function,
			 struct deltac_php_layout *layout)
{
	const struct image *image = functions->image;
	scoped(disassembly_free) struct disassembly listing = disassembly_of(image, function);
	const struct range *text = image_code_at(image, listing.start);
	struct deltac_rule *rule = &layout->loop_rule;

	layout->frame_register = vm_registers[image->arch->number].frame;
	layout->opline_register = vm_registers[image->arch->number].opline;
	while (disassembly_next(&listing) && listing.insn.flow != FLOW_JUMP_INDIRECT)
		;
	*rule = functions_rule_at(functions, listing.vaddr);
	if (!text || listing.insn.flow != FLOW_JUMP_INDIRECT || rule->kind != DELTAC_FRAME ||
	    rule->cfa.form != DELTAC_CFA_REGISTER || rule->ra.place != DELTAC_AT_CFA)
		return;
	/* With a link register the JIT moves sp, and fp stays at the frame record. */
	if (DELTAC_ARCH(image->arch->number, link) != DELTAC_NO_REGISTER) {
		rule->cfa.reg = DELTAC_ARCH(image->arch->number, fp);
		rule->cfa.offset = -rule->fp.offset;
	}
	layout->text_start = text->start;
	layout->text_end = text->end;
}
