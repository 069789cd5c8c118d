/* Lists a section's CIEs and FDEs, drops the unusable ones, and sorts the FDEs by address. */
#include "ehframe/records.h"

#include <elfutils/libdw.h>

#include "elf/pointer.h"

#define TYPICAL_FDE_BYTES 40
#define RADIX_BITS 11
#define RADIX (1U << RADIX_BITS)

struct scan {
	struct records *records;
	const struct image *image;
	Elf_Data data;
	/* The last FDE's code range and CIE. The next FDE usually has the same. */
	const struct range *code;
	size_t cie;
};

void record_fault(struct record_faults *faults, size_t offset, const char *cause)
{
	if (faults->count++)
		return;
	faults->first_offset = offset;
	faults->first_cause = cause;
}

static bool decode_augmentation(const struct records *records, const Dwarf_CIE *entry,
				struct cie *cie)
{
	struct cursor c = cursor_over(entry->augmentation_data, entry->augmentation_data_size);
	const char *letter = entry->augmentation;

	cie->has_augmentation_data = *letter == 'z';
	for (letter += cie->has_augmentation_data; *letter; letter++) {
		uint8_t encoding;

		switch (*letter) {
		case 'R':
			cie->pointer_encoding = cursor_u8(&c);
			break;
		case 'L':
			cursor_u8(&c);
			break;
		case 'P':
			encoding = cursor_u8(&c);
			if (encoding == DW_EH_PE_aligned)
				pointer_read(&c, encoding, records_vaddr_of(records, c.at));
			else if (encoding != DW_EH_PE_omit)
				pointer_raw(&c, encoding);
			break;
		case 'S':
			cie->is_signal = true;
			break;
		case 'B': /* aarch64: return addresses are signed with the B key */
		case 'G': /* aarch64: the stack is tagged */
			break;
		default:
			/*
			 * An unknown letter's data has an unknown size, which hides the data
			 * after it. That is harmless if "z" gives the total size, and no letter
			 * that matters here follows.
			 */
			return cie->has_augmentation_data && !strpbrk(letter, "RS") && !c.failed;
		}
	}
	return !c.failed;
}

static bool add_cie(struct records *records, size_t offset, const Dwarf_CIE *entry)
{
	struct cie cie = {
		.offset = offset,
		.code_align = entry->code_alignment_factor,
		.data_align = entry->data_alignment_factor,
		.ra_column = entry->return_address_register,
		.program = { entry->initial_instructions, entry->initial_instructions_end, false },
		.pointer_encoding = DW_EH_PE_absptr,
	};

	cie.usable = cie.program.at <= cie.program.end && cie.code_align <= UINT32_MAX &&
		     fits_s32(cie.data_align) && decode_augmentation(records, entry, &cie);
	return vec_push(&records->cies, cie);
}

static const struct cie *find_cie(struct scan *scan, uint64_t offset)
{
	const struct records *records = scan->records;

	if (scan->cie >= records->cies.len || records->cies.at[scan->cie].offset != offset)
		scan->cie = vec_count_up_to(&records->cies, offset) - 1;
	if (scan->cie >= records->cies.len || records->cies.at[scan->cie].offset != offset)
		return NULL;
	return &records->cies.at[scan->cie];
}

/* Returns what is wrong with the FDE, or NULL. An FDE that covers no code keeps size 0. */
static const char *decode_fde(struct scan *scan, const Dwarf_FDE *entry, struct fde *fde)
{
	const struct cie *cie = find_cie(scan, entry->CIE_pointer);
	struct cursor c = { entry->start, MAX(entry->start, entry->end), false };
	uint64_t size;

	if (!cie || !cie->usable)
		return "its CIE is missing, damaged or of an unknown kind";
	fde->start = pointer_read(&c, cie->pointer_encoding, records_vaddr_of(scan->records, c.at));
	size = pointer_raw(&c, cie->pointer_encoding);
	if (cie->has_augmentation_data)
		cursor_take(&c, cursor_uleb(&c));
	if (c.failed)
		return "its header is cut short or has an unknown pointer encoding";
	/* Linkers leave the FDE of a discarded function with such a start or size. */
	if (!size || !fde->start || fde->start >= UINT64_MAX - 1)
		return NULL;

	if (!scan->code || fde->start < scan->code->start || fde->start >= scan->code->end)
		scan->code = image_code_at(scan->image, fde->start);
	if (!scan->code || size > scan->code->end - fde->start || size > UINT32_MAX)
		return "its range lies outside the code";
	fde->size = size;
	fde->cie = scan->cie;
	fde->program_off = c.at - scan->records->section->bytes.at;
	fde->program_size = cursor_left(&c);
	return NULL;
}

/*
 * Collects the CIEs, the FDEs or both; returns false only for lack of memory. In .debug_frame
 * an FDE may come before its CIE, so that section takes one pass for each.
 */
static bool scan_records(struct scan *scan, bool take_cies, bool take_fdes)
{
	struct records *records = scan->records;
	const struct frame_section *section = records->section;
	struct cursor all = cursor_over(section->bytes.at, section->bytes.len);

	for (Dwarf_Off offset = 0, next; offset + 4 <= section->bytes.len; offset = next) {
		struct cursor c = cursor_from(all, offset);
		uint64_t length = cursor_u32(&c);
		const char *fault = NULL;
		Dwarf_CFI_Entry entry;
		struct fde fde = { 0 };
		Dwarf_Off ignored;

		if (length == UINT32_MAX)
			length = cursor_u64(&c);
		cursor_take(&c, length);
		next = c.at - all.at;
		/* A length of 0 is meant to end the section, but BOLT puts records after it. */
		if (!length)
			continue;
		if (c.failed)
			fault = "its length runs past the section, so what follows is lost too";
		else if (dwarf_next_cfi(scan->image->header->e_ident, &scan->data, section->is_eh,
					offset, &ignored, &entry) != 0)
			fault = "it is damaged, or a CIE of an unknown version";
		else if (!dwarf_cfi_cie_p(&entry))
			fault = take_fdes ? decode_fde(scan, &entry.fde, &fde) : NULL;
		else if (take_cies && !add_cie(records, offset, &entry.cie))
			return false;

		if (fault && take_fdes)
			record_fault(&records->faults, offset, fault);
		if (fde.size && !vec_push(&records->fdes, fde))
			return false;
	}
	return true;
}

/*
 * Sorts by address with a radix sort. FDEs are often out of order, since linkers move hot and
 * cold code apart. The sort must be stable, for remove_overlaps.
 */
static bool sort_fdes(struct records *records)
{
	size_t count = records->fdes.len;
	scoped_free struct fde *spare = NULL;
	uint64_t varying = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		varying |= records->fdes.at[i].start ^ records->fdes.at[i - 1].start;
		sorted &= records->fdes.at[i].start >= records->fdes.at[i - 1].start;
	}
	if (sorted)
		return true;
	spare = reallocarray(NULL, count, sizeof(*spare));
	if (!spare)
		return false;
	for (unsigned int shift = 0; shift < 64 && varying >> shift; shift += RADIX_BITS) {
		struct fde *from = records->fdes.at;
		uint32_t places[RADIX + 1] = { 0 };

		for (size_t i = 0; i < count; i++)
			places[(from[i].start >> shift) % RADIX + 1]++;
		for (size_t digit = 1; digit < RADIX; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++)
			spare[places[(from[i].start >> shift) % RADIX]++] = from[i];
		records->fdes.at = spare;
		records->fdes.room = count;
		spare = from;
	}
	return true;
}

/*
 * Identical code folding leaves several FDEs with one start: the first in the section is kept.
 * Any other FDE is cut where the next begins, which is how the binary search of a run-time
 * unwinder treats them.
 */
static void remove_overlaps(struct records *records)
{
	struct fde *kept = records->fdes.at;

	if (!records->fdes.len)
		return;
	vec_each (fde, &records->fdes) {
		if (fde->start == kept->start)
			continue;
		kept->size = MIN(kept->size, fde->start - kept->start);
		*++kept = *fde;
	}
	records->fdes.len = kept - records->fdes.at + 1;
}

bool records_find(struct records *records, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err)
{
	struct scan scan = {
		.records = records,
		.image = image,
		.data = { .d_buf = section->bytes.at, .d_size = section->bytes.len },
	};

	*records = (struct records){ .section = section };
	if (!vec_reserve(&records->fdes, MIN(section->bytes.len / TYPICAL_FDE_BYTES, 1U << 20)) ||
	    (!section->is_eh && !scan_records(&scan, true, false)) ||
	    !scan_records(&scan, section->is_eh, true) || !sort_fdes(records))
		return fail_memory(err);
	remove_overlaps(records);
	return true;
}

void records_free(struct records *records)
{
	vec_free(&records->cies);
	vec_free(&records->fdes);
}
