/*
 * Gives libdw a copy of the CFI section inside a minimal ELF image. libdw then needs neither a
 * decompressor nor .eh_frame_hdr, which can be missing or incomplete.
 *
 * libdw stops at a zero terminator in mid-section, and cannot search FDEs that overlap, so the
 * copy is patched. Terminators become padding. An FDE that the compiler drops or truncates
 * (see docs/rules.md) gets the address range that remains.
 */
#include "validate/witness.h"

#include <dwarf.h>

#include "base/cursor.h"

#define SECTION_NAMES "\0.eh_frame\0.debug_frame"

struct wrapper {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[32];
	uint8_t contents[];
};

static void wrap(struct wrapper *w, const struct image *image, const struct frame_section *section)
{
	w->header = (Elf64_Ehdr){
		.e_type = ET_DYN,
		.e_machine = image->arch->machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct wrapper, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = ARRAY_LEN(w->sections),
		.e_shstrndx = 2,
	};
	memcpy(w->header.e_ident, image->header->e_ident, EI_NIDENT);
	w->sections[1] = (Elf64_Shdr){
		.sh_name = section->is_eh ? 1 : 11,
		.sh_type = SHT_PROGBITS,
		.sh_addr = section->vaddr,
		.sh_offset = offsetof(struct wrapper, contents),
		.sh_size = section->bytes.len,
	};
	w->sections[2] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct wrapper, names),
		.sh_size = sizeof(w->names),
	};
	memcpy(w->names, SECTION_NAMES, sizeof(SECTION_NAMES));
	memcpy(w->contents, section->bytes.at, section->bytes.len);
}

static uint64_t read_number(struct cursor *c, uint8_t encoding)
{
	static const uint8_t sizes[8] = { 8, 0, 2, 4, 8 };
	unsigned int size = sizes[encoding & 7];
	uint64_t value;

	if (!size)
		return encoding & DW_EH_PE_signed ? (uint64_t)cursor_sleb(c) : cursor_uleb(c);
	value = cursor_uint(c, size);
	if (encoding & DW_EH_PE_signed && size < 8 && value >> (8 * size - 1))
		value -= 1ULL << 8 * size;
	return value;
}

static uint8_t fde_encoding(const Dwarf_CIE *cie)
{
	struct cursor c = cursor_over(cie->augmentation_data, cie->augmentation_data_size);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		uint8_t encoding = strchr("RLP", *letter) ? cursor_u8(&c) : 0;

		if (*letter == 'R')
			return encoding;
		if (*letter == 'P')
			read_number(&c, encoding);
	}
	return DW_EH_PE_absptr;
}

struct patcher {
	struct witness *witness;
	const struct image *image;
	const struct frame_section *section;
	Elf_Data data;
};

static int read_record(struct patcher *m, Dwarf_Off offset, Dwarf_CFI_Entry *entry)
{
	Dwarf_Off next;

	return dwarf_next_cfi(m->image->header->e_ident, &m->data, m->section->is_eh, offset, &next,
			      entry);
}

/* Patches an FDE's address range. One in LEB128 is left as it is; no toolchain writes those. */
static void set_size(struct patcher *m, struct witness_fde *fde, uint64_t size)
{
	fde->range.end = fde->range.start + size;
	size = htole64(size);
	memcpy((uint8_t *)m->data.d_buf + fde->size_at, &size, fde->size_bytes);
}

static bool list_fde(struct patcher *m, const Dwarf_FDE *entry)
{
	struct cursor c = { entry->start, MAX(entry->start, entry->end), false };
	const uint8_t *base = m->data.d_buf;
	const struct range *code;
	struct witness_fde fde;
	Dwarf_CFI_Entry cie;
	uint8_t encoding;
	uint64_t size;

	if (entry->CIE_pointer >= m->data.d_size || read_record(m, entry->CIE_pointer, &cie) != 0 ||
	    !dwarf_cfi_cie_p(&cie))
		return true;
	encoding = fde_encoding(&cie.cie);
	fde.range.start = read_number(&c, encoding);
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		fde.range.start += m->section->vaddr + (entry->start - base);
	fde.size_at = c.at - base;
	size = read_number(&c, encoding);
	fde.size_bytes = (encoding & 7) == DW_EH_PE_uleb128 ? 0 : MIN(c.at - base - fde.size_at, 8);
	if (fde.range.start)
		fde.range.start += m->section->shift;
	fde.range.end = fde.range.start + size;
	code = image_code_at(m->image, fde.range.start);
	if (c.failed)
		return true;
	if (size && fde.range.start && code && size <= code->end - fde.range.start)
		return vec_push(&m->witness->fdes, fde);
	set_size(m, &fde, 0);
	return true;
}

static bool list_fdes(struct patcher *m)
{
	uint8_t *base = m->data.d_buf;
	struct cursor c = cursor_over(base, m->data.d_size);
	uint8_t *length_before = NULL;

	while (cursor_left(&c) >= 4) {
		size_t offset = c.at - base;
		uint64_t length = cursor_u32(&c);
		Dwarf_CFI_Entry entry;

		if (!length && length_before) {
			/* Extend the previous record over the zeros, which are DW_CFA_nop. */
			uint32_t longer;

			memcpy(&longer, length_before, sizeof(longer));
			longer = htole32(le32toh(longer) + 4);
			memcpy(length_before, &longer, sizeof(longer));
			continue;
		}
		length_before = base + offset + (length == UINT32_MAX ? 4 : 0);
		if (cursor_take(&c, length == UINT32_MAX ? cursor_u64(&c) : length) &&
		    read_record(m, offset, &entry) == 0 && !dwarf_cfi_cie_p(&entry) &&
		    !list_fde(m, &entry.fde))
			return false;
	}
	return true;
}

static int compare_fdes(const void *a, const void *b)
{
	const struct witness_fde *first = a, *second = b;
	int order = COMPARE(first->range.start, second->range.start);

	return order ? order : COMPARE(first->size_at, second->size_at);
}

/* Of FDEs with one start the first counts. Otherwise the earlier ends where the later starts. */
static void resolve_overlaps(struct patcher *m)
{
	struct witness *witness = m->witness;
	size_t kept = 0;

	vec_sort(&witness->fdes, compare_fdes);
	vec_each (fde, &witness->fdes) {
		struct witness_fde *before = kept ? &witness->fdes.at[kept - 1] : NULL;

		if (before && before->range.start == fde->range.start) {
			set_size(m, fde, 0);
			continue;
		}
		if (before && before->range.end > fde->range.start)
			set_size(m, before, fde->range.start - before->range.start);
		witness->fdes.at[kept++] = *fde;
	}
	witness->fdes.len = kept;
}

bool witness_open(struct witness *witness, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err)
{
	size_t size = sizeof(struct wrapper) + section->bytes.len;
	struct wrapper *wrapper = calloc(1, size);
	struct patcher m = { witness, image, section, { .d_size = section->bytes.len } };

	*witness = (struct witness){ .shift = section->shift, .memory = (uint8_t *)wrapper };
	if (!wrapper)
		return fail_memory(err);
	if (!section->bytes.len)
		return true;
	wrap(wrapper, image, section);
	m.data.d_buf = wrapper->contents;
	if (!list_fdes(&m))
		return fail_memory(err);
	resolve_overlaps(&m);

	witness->elf = elf_memory((char *)wrapper, size);
	if (section->is_eh) {
		witness->cfi = dwarf_getcfi_elf(witness->elf);
	} else {
		witness->dwarf = dwarf_begin_elf(witness->elf, DWARF_C_READ, NULL);
		witness->cfi = dwarf_getcfi(witness->dwarf);
	}
	return witness->cfi ||
	       fail(err, DELTAC_CORRUPT, "libdw cannot read its CFI: %s", dwarf_errmsg(-1));
}

void witness_close(struct witness *witness)
{
	if (witness->dwarf)
		dwarf_end(witness->dwarf);
	else
		dwarf_cfi_end(witness->cfi);
	elf_end(witness->elf);
	free(witness->memory);
	vec_free(&witness->fdes);
}

const struct witness_fde *witness_fde_at(const struct witness *witness, uint64_t vaddr,
					 uint64_t *until)
{
	size_t before = vec_count_up_to(&witness->fdes, vaddr);

	if (before && vaddr < witness->fdes.at[before - 1].range.end) {
		*until = MIN(*until, witness->fdes.at[before - 1].range.end);
		return &witness->fdes.at[before - 1];
	}
	if (before < witness->fdes.len)
		*until = MIN(*until, witness->fdes.at[before].range.start);
	return NULL;
}

Dwarf_Frame *witness_row(const struct witness *witness, uint64_t vaddr)
{
	Dwarf_Frame *frame;

	return dwarf_cfi_addrframe(witness->cfi, vaddr - witness->shift, &frame) == 0 ? frame
										      : NULL;
}
