/* Lists a section's CIEs and FDEs, drops the unusable ones, and sorts the FDEs by address. */
#include "ehframe/records.h"

#include <stddef.h>

#include "elf/pointer.h"

#define DAMAGED "it is damaged, or a CIE of an unknown version"
#define TYPICAL_FDE_BYTES 40
#define RADIX_BITS 9
#define RADIX (1U << RADIX_BITS)

struct scan {
	struct records *records;
	const struct image *image;
	/* The last FDE's code range and CIE. The next FDE usually has the same. */
	const struct range *code;
	size_t cie, other_cie; /* C++ alternates between two CIEs, one with a personality routine */
	/*
	 * Linkers move cold and start-up code before the rest. Its FDEs are set aside, so that
	 * the others stay in address order and need no sorting.
	 */
	fde_vec strays;
};

void record_fault(struct record_faults *faults, size_t offset, const char *cause)
{
	if (faults->count++)
		return;
	faults->first_offset = offset;
	faults->first_cause = cause;
}

/* `c` has the data of the augmentation's letters. */
static bool decode_augmentation(const struct records *records, const char *letter, struct cursor *c,
				struct cie *cie)
{
	for (letter += cie->has_augmentation_data; *letter; letter++) {
		uint8_t encoding;

		switch (*letter) {
		case 'R':
			cie->pointer_encoding = cursor_u8(c);
			break;
		case 'L':
			cursor_u8(c);
			break;
		case 'P':
			encoding = cursor_u8(c);
			if (encoding == DW_EH_PE_aligned)
				pointer_read(c, encoding, records_vaddr_of(records, c->at));
			else if (encoding != DW_EH_PE_omit)
				pointer_raw(c, encoding);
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
			return cie->has_augmentation_data && !strpbrk(letter, "RS") && !c->failed;
		}
	}
	return !c->failed;
}

/* `c` has the CIE from its version on. Returns false if its fixed fields cannot be read. */
static NOINLINE bool decode_cie(const struct records *records, struct cursor c, struct cie *cie)
{
	uint8_t version = cursor_u8(&c);
	const char *augmentation = cursor_string(&c);
	struct cursor data;

	if (version != 1 && version != 3 && version != 4)
		return false;
	/* Version 4 states the sizes of an address and of a segment selector: 8 and 0. */
	if (version == 4 && cursor_uint(&c, 2) != 8)
		return false;
	cie->code_align = cursor_uleb(&c);
	cie->data_align = cursor_sleb(&c);
	cie->ra_column = version == 1 ? cursor_u8(&c) : cursor_uleb(&c);
	cie->pointer_encoding = DW_EH_PE_absptr;
	cie->has_augmentation_data = *augmentation == 'z';
	data = cursor_cut(&c, cie->has_augmentation_data ? cursor_uleb(&c) : 0);
	if (c.failed)
		return false;
	/* Without "z", only the letters tell where their data ends and the instructions begin. */
	cie->usable = cie->code_align <= UINT32_MAX && fits_s32(cie->data_align) &&
		      decode_augmentation(records, augmentation,
					  cie->has_augmentation_data ? &data : &c, cie);
	cie->program = c;
	return true;
}

static inline bool is_cie_at(const struct records *records, size_t index, uint64_t offset)
{
	return index < records->cies.len && records->cies.at[index].offset == offset;
}

static inline const struct cie *find_cie(struct scan *scan, uint64_t offset)
{
	const struct records *records = scan->records;
	size_t index = scan->other_cie;

	if (!is_cie_at(records, scan->cie, offset)) {
		if (!is_cie_at(records, index, offset))
			index = vec_count_up_to(&records->cies, offset) - 1;
		if (!is_cie_at(records, index, offset))
			return NULL;
		scan->other_cie = scan->cie;
		scan->cie = index;
	}
	return &records->cies.at[scan->cie];
}

/*
 * `c` has the FDE from its start address on. Returns what is wrong with it, or NULL. An FDE that
 * covers no code keeps size 0.
 */
static const char *decode_fde(struct scan *scan, uint64_t cie_offset, struct cursor c,
			      struct fde *fde)
{
	const struct cie *cie = find_cie(scan, cie_offset);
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

	fde->start += scan->records->section->shift;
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

static inline bool add_fde(struct scan *scan, const struct fde *fde)
{
	fde_vec *in_order = &scan->records->fdes;
	fde_vec *to =
		!in_order->len || fde->start > vec_last(in_order)->start ? in_order : &scan->strays;

	return vec_push(to, *fde);
}

static bool has_usual_fdes(const struct cie *cie)
{
	return cie && cie->usable && cie->has_augmentation_data &&
	       cie->pointer_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/*
 * Takes the FDEs from `offset` on that have the usual header and no fault, and that lie in the same
 * range of code as the last one. Returns the offset of the first other record.
 */
static NOINLINE size_t take_usual_fdes(struct scan *scan, size_t offset)
{
	const struct frame_section *section = scan->records->section;
	const uint8_t *const bytes = section->bytes.at;
	const uint64_t size = section->bytes.len, vaddr = section->vaddr;
	const struct range code = *scan->code;
	uint64_t cie_offset = 1ULL << 63; /* which no FDE can point to */

	while (size - offset >= sizeof(struct usual_header)) {
		const struct usual_header *header = (const void *)(bytes + offset);
		const size_t end = offset + sizeof(header->length) + header->length;
		const size_t program = offset + sizeof(*header) + header->augmentation_size;
		const uint64_t start =
			vaddr + offset + offsetof(struct usual_header, start) + header->start;
		const uint64_t own_cie = offset + sizeof(header->length) - header->to_cie;

		if (end > size || program > end || header->augmentation_size >= 0x80 || !start ||
		    start - code.start >= code.end - code.start || header->size <= 0 ||
		    (uint64_t)header->size > code.end - start ||
		    (own_cie != cie_offset && !has_usual_fdes(find_cie(scan, own_cie))) ||
		    !add_fde(scan, &(struct fde){ start, header->size, scan->cie, program,
						  end - program }))
			break;
		cie_offset = own_cie;
		offset = end;
	}
	return offset;
}

/*
 * Collects the CIEs, the FDEs or both; returns false only for lack of memory. In .debug_frame
 * an FDE may come before its CIE, so that section takes one pass for each.
 */
static __attribute__((flatten)) bool scan_records(struct scan *scan, bool take_cies, bool take_fdes)
{
	struct records *records = scan->records;
	const struct frame_section *section = records->section;
	struct cursor all = cursor_over(section->bytes.at, section->bytes.len);

	for (size_t offset = 0, next; offset + 4 <= section->bytes.len; offset = next) {
		struct cursor rest = cursor_from(all, offset), c;
		uint64_t length = cursor_u32(&rest), id_offset, id;
		bool is_64bit = length == UINT32_MAX;
		const char *fault = NULL;
		struct fde fde = { 0 };

		if (is_64bit)
			length = cursor_u64(&rest);
		c = cursor_cut(&rest, length);
		next = rest.at - all.at;
		/* A length of 0 is meant to end the section, but BOLT puts records after it. */
		if (!length)
			continue;
		id_offset = c.at - all.at;
		id = is_64bit ? cursor_u64(&c) : cursor_u32(&c);
		if (rest.failed) {
			fault = "its length runs past the section, so what follows is lost too";
		} else if (c.failed) {
			fault = DAMAGED;
		} else if (id == (section->is_eh ? 0 : is_64bit ? UINT64_MAX : UINT32_MAX)) {
			struct cie cie = { .offset = offset };

			if (!decode_cie(records, c, &cie))
				fault = DAMAGED;
			else if (take_cies && !vec_push(&records->cies, cie))
				return false;
		} else if (take_fdes) {
			/* .eh_frame gives the distance back to the CIE, .debug_frame its offset. */
			fault = decode_fde(scan, section->is_eh ? id_offset - id : id, c, &fde);
		}
		if (fault && take_fdes)
			record_fault(&records->faults, offset, fault);
		if (fde.size && !add_fde(scan, &fde))
			return false;
		if (fde.size && section->is_eh)
			next = take_usual_fdes(scan, next);
	}
	return true;
}

/* Sorts by address with a radix sort. It must be stable, for remove_overlaps. */
static bool sort_fdes(fde_vec *fdes)
{
	size_t count = fdes->len;
	scoped_free struct fde *spare = NULL;
	uint64_t varying = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		varying |= fdes->at[i].start ^ fdes->at[i - 1].start;
		sorted &= fdes->at[i].start >= fdes->at[i - 1].start;
	}
	if (sorted)
		return true;
	spare = reallocarray(NULL, count, sizeof(*spare));
	if (!spare)
		return false;
	for (unsigned int shift = 0; shift < 64 && varying >> shift; shift += RADIX_BITS) {
		struct fde *from = fdes->at;
		uint32_t places[RADIX + 1] = { 0 };

		for (size_t i = 0; i < count; i++)
			places[(from[i].start >> shift) % RADIX + 1]++;
		for (size_t digit = 1; digit < RADIX; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++)
			spare[places[(from[i].start >> shift) % RADIX]++] = from[i];
		fdes->at = spare;
		fdes->room = count;
		spare = from;
	}
	return true;
}

/* Merges from the back, in place. Of two FDEs with one start, the stray came later. */
static bool merge_strays(fde_vec *fdes, const fde_vec *strays)
{
	size_t left = fdes->len;

	if (!vec_reserve(fdes, strays->len))
		return false;
	fdes->len += strays->len;
	for (size_t i = strays->len; i--;) {
		if (left && fdes->at[left - 1].start > strays->at[i].start) {
			size_t stay =
				count_up_to(fdes->at, left, sizeof(*fdes->at), strays->at[i].start);

			memmove(fdes->at + stay + i + 1, fdes->at + stay,
				(left - stay) * sizeof(*fdes->at));
			left = stay;
		}
		fdes->at[left + i] = strays->at[i];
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
	const struct fde *end;

	if (!records->fdes.len)
		return;
	end = kept + records->fdes.len;
	while (kept + 1 < end && kept->start + kept->size <= kept[1].start)
		kept++;
	for (const struct fde *fde = kept + 1; fde < end; fde++) {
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
	struct scan scan = { .records = records, .image = image };
	bool ok;

	*records = (struct records){ .section = section };
	ok = vec_reserve(&records->fdes, MIN(section->bytes.len / TYPICAL_FDE_BYTES, 1U << 20)) &&
	     (section->is_eh || scan_records(&scan, true, false)) &&
	     scan_records(&scan, section->is_eh, true) && sort_fdes(&scan.strays) &&
	     merge_strays(&records->fdes, &scan.strays);
	vec_free(&scan.strays);
	if (!ok)
		return fail_memory(err);
	remove_overlaps(records);
	return true;
}

void records_free(struct records *records)
{
	vec_free(&records->cies);
	vec_free(&records->fdes);
}

bool records_list_ranges(const struct image *image, const struct frame_section *section,
			 range_vec *ranges, struct deltac_error *err)
{
	scoped(records_free) struct records records = { 0 };

	if (!records_find(&records, image, section, err))
		return false;
	vec_each (fde, &records.fdes)
		if (!vec_push(ranges, (struct range){ fde->start, fde->start + fde->size }))
			return fail_memory(err);
	return true;
}
