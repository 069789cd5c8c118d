/* Skims each flat FDE for an instruction that writes sp, fp or the link register. */
#include "repair/screen.h"

#include "arch/skim.h"
#include "fileid/code_digest.h"

static bool may_touch_frame(const struct arch *arch, const uint8_t *code, size_t size)
{
	const bool has_link = arch->link != ARCH_NO_REGISTER;
	const struct skim_filter filter = skim_filter_for(arch, 1U << arch->sp | 1U << arch->fp, 0);
	struct skim skimmed;
	struct insn insn;

	for (size_t at = 0; at < size; at += insn.size) {
		const size_t most = MIN(size - at, SKIM_MAX_BYTES);

		insn.size = skim(arch, code + at, most, filter, &skimmed);
		if (insn.size + arch->max_instruction_bytes > SKIM_MAX_BYTES || insn.size == most)
			continue;
		at += insn.size;
		decode_code(arch, code + at, size - at + CODE_MARGIN_BYTES, at, &insn);
		if (insn.flow == FLOW_INVALID || insn_writes(&insn, arch->sp) ||
		    insn_writes(&insn, arch->fp) ||
		    (has_link && (insn_is_call(&insn) || insn_writes(&insn, arch->link))))
			return insn.flow != FLOW_INVALID;
	}
	return false;
}

bool screen_take_code(struct screen *screen, struct range piece, const uint8_t *bytes)
{
	for (; screen->next < screen->flat->len; screen->next++) {
		const struct range fde = screen->flat->at[screen->next];

		if (fde.start >= piece.end)
			break;
		if ((fde.end > piece.end ||
		     may_touch_frame(screen->arch, bytes + (fde.start - piece.start),
				     fde.end - fde.start)) &&
		    !vec_push(&screen->suspects, fde))
			return false;
	}
	return true;
}
