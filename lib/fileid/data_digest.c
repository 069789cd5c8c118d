/* Chooses sections by their headers, or takes all segments of a file that has none. */
#include "fileid/data_digest.h"

#include <string.h>

#include "base/hash.h"
#include "elf/dynamic.h"
#include "fileid/code_digest.h"

#define AFFORDABLE_BYTES (16U << 20)
#define AFFORDABLE_PER_GAP_BYTE 4

static bool name_begins(const struct image *image, const Elf64_Shdr *section, const char *prefix)
{
	return strncmp(image_section_name(image, section), prefix, strlen(prefix)) == 0;
}

static bool has_sections(const struct image *image)
{
	return image->section_count > 1;
}

static bool is_plt(const struct image *image, const Elf64_Shdr *section)
{
	return section_is_code(section) && name_begins(image, section, ".plt");
}

/* The unwind tables have a digest of their own. */
static bool is_data(const struct image *image, const Elf64_Shdr *section)
{
	return section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS &&
	       !section_is_code(section) && !name_begins(image, section, ".eh_frame");
}

static bool is_for_linking(const struct image *image, const Elf64_Shdr *section)
{
	switch (section->sh_type) {
	case SHT_SYMTAB:
	case SHT_DYNSYM:
	case SHT_STRTAB:
	case SHT_INIT_ARRAY:
	case SHT_FINI_ARRAY:
		return true;
	case SHT_RELA:
		return section->sh_flags & SHF_ALLOC;
	default:
		return is_plt(image, section);
	}
}

bool data_is_affordable(const struct image *image, uint64_t gap_bytes)
{
	uint64_t left = AFFORDABLE_BYTES + AFFORDABLE_PER_GAP_BYTE * gap_bytes;

	for (size_t i = 1; i < image->section_count; i++)
		if (is_data(image, &image->sections[i]) &&
		    __builtin_sub_overflow(left, image->sections[i].sh_size, &left))
			return false;
	return true;
}

bool plt_is_digested(const struct image *image, uint64_t vaddr)
{
	for (size_t i = 1; i < image->section_count; i++)
		if (vaddr - image->sections[i].sh_addr < image->sections[i].sh_size &&
		    is_plt(image, &image->sections[i]))
			return true;
	return !has_sections(image);
}

struct hashing {
	const struct image *image;
	uint64_t *digest;
	uint64_t bytes_left; /* bounds the work where headers name the same bytes many times */
	struct deltac_error *err;
};

static void add_bytes(struct hashing *h, const void *bytes, size_t size)
{
	if (size)
		*h->digest = XXH3_64bits_withSeed(bytes, size, *h->digest);
}

static bool add_part_of_file(struct hashing *h, uint64_t file_off, uint64_t size)
{
	uint8_t piece[DIGEST_PIECE_BYTES];

	if (!lies_within(file_off, size, file_size(h->image->file)))
		return true;
	if (__builtin_sub_overflow(h->bytes_left, size, &h->bytes_left))
		return fail(h->err, DELTAC_CORRUPT, "its sections or segments overlap");
	for (size_t part; size; file_off += part, size -= part) {
		part = MIN(size, sizeof(piece));
		if (!image_read_at(h->image, file_off, piece, part, h->err))
			return false;
		add_bytes(h, piece, part);
	}
	return true;
}

/* The bytes of a section that hold the relative relocations, if there are too many of those. */
static uint64_t surplus_pointers(const struct image *image, const Elf64_Shdr *section)
{
	uint64_t count = dynamic_value(image, DT_RELACOUNT);

	return count > MAX_DIGESTED_POINTERS && section->sh_type == SHT_RELA &&
			       section->sh_addr == dynamic_value(image, DT_RELA)
		       ? MIN(count, section->sh_size / sizeof(Elf64_Rela)) * sizeof(Elf64_Rela)
		       : 0;
}

bool data_digest_add(const struct image *image, bool with_all_data, uint64_t *digest,
		     struct deltac_error *err)
{
	struct hashing h = { image, digest, 2 * file_size(image->file), err };

	add_bytes(&h, image->segments, image->segment_count * sizeof(*image->segments));
	add_bytes(&h, image->sections, image->section_count * sizeof(*image->sections));
	add_bytes(&h, image->dynamic.at, image->dynamic.len * sizeof(*image->dynamic.at));
	for (size_t i = 0; i < image->segment_count && !has_sections(image); i++)
		if (image->segments[i].p_type == PT_LOAD &&
		    !add_part_of_file(&h, image->segments[i].p_offset, image->segments[i].p_filesz))
			return false;
	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = &image->sections[i];
		const uint64_t skipped = with_all_data ? 0 : surplus_pointers(image, section);

		if ((is_for_linking(image, section) ||
		     (with_all_data && is_data(image, section))) &&
		    !add_part_of_file(&h, section->sh_offset + skipped, section->sh_size - skipped))
			return false;
	}
	return true;
}
