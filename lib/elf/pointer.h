/* Decodes the DW_EH_PE_* pointer encodings of .eh_frame and .eh_frame_hdr. */
#ifndef ELF_POINTER_H
#define ELF_POINTER_H

#include <dwarf.h>

#include "base/cursor.h"

/* Reads the stored number, without adding its base. An unknown format fails the cursor. */
static inline uint64_t pointer_raw(struct cursor *c, uint8_t encoding)
{
	if (likely((encoding & 0x0f) == DW_EH_PE_sdata4))
		return (int32_t)cursor_u32(c);
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_signed:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(c);
	case DW_EH_PE_udata2:
		return cursor_u16(c);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_u16(c);
	case DW_EH_PE_udata4:
		return cursor_u32(c);
	case DW_EH_PE_uleb128:
		return cursor_uleb(c);
	case DW_EH_PE_sleb128:
		return cursor_sleb(c);
	default:
		return cursor_fail(c);
	}
}

/*
 * Reads an address; field_vaddr is the address of the cursor's next byte. Indirect encodings
 * fail the cursor. So do those relative to a text or data base, which the x86-64 and aarch64
 * ABIs do not define.
 */
static inline uint64_t pointer_read(struct cursor *c, uint8_t encoding, uint64_t field_vaddr)
{
	switch (encoding & 0xf0) {
	case DW_EH_PE_pcrel:
		return field_vaddr + pointer_raw(c, encoding);
	case DW_EH_PE_absptr:
		return pointer_raw(c, encoding);
	case DW_EH_PE_aligned:
		cursor_take(c, -field_vaddr % 8);
		return cursor_u64(c);
	default:
		return cursor_fail(c);
	}
}

#endif
