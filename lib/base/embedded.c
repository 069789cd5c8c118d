/* Finds an embedded image by its ELF header, and its size from its headers or its zip entry. */
#include "base/embedded.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "base/cursor.h"

#define ZIP_HEADER_BYTES 30
#define ZIP_METHOD_AT 8
#define ZIP_SIZE_AT 22
/* A name, and an extra field that pads the member to a page of up to 64 KiB. */
#define ZIP_SEARCH_BYTES (68U << 10)

struct extent {
	uint64_t room; /* to the end of the outer file */
	uint64_t size, code_end;
};

size_t embedded_split_path(const char *path, uint64_t *base)
{
	const char *mark = strrchr(path, '!');

	*base = 0;
	if (mark && strncmp(mark, "!0x", 3) == 0 && !mark[3 + strspn(mark + 3, "0123456789abcdef")])
		*base = strtoull(mark + 3, NULL, 16);
	return *base ? (size_t)(mark - path) : strlen(path);
}

bool embedded_join_path(char *path, const char *outer, size_t length, uint64_t base)
{
	return path_format(path, "%.*s!0x%" PRIx64, (int)length, outer, base);
}

static bool extend(struct extent *extent, uint64_t offset, uint64_t size)
{
	if (!lies_within(offset, size, extent->room))
		return false;
	extent->size = MAX(extent->size, offset + size);
	return true;
}

static bool read_segments(const struct file *file, uint64_t base, Elf64_Ehdr *header,
			  struct extent *extent)
{
	scoped_free byte_vec table = { 0 };
	struct deltac_error ignored;

	if (!file_read(file, base, header, sizeof(*header), &ignored) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr))
		return false;
	*extent = (struct extent){ file_size(file) - base, sizeof(*header), 0 };
	if (!extend(extent, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)) ||
	    !file_read_vec(file, base + header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr),
			   &table, &ignored))
		return false;
	for (size_t i = 0; i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = (const Elf64_Phdr *)table.at + i;

		if (segment->p_type != PT_LOAD || !segment->p_filesz)
			continue;
		if (!extend(extent, segment->p_offset, segment->p_filesz))
			return false;
		if (segment->p_flags & PF_X)
			extent->code_end =
				MAX(extent->code_end, segment->p_offset + segment->p_filesz);
	}
	return extent->code_end;
}

static void add_sections(const struct file *file, uint64_t base, const Elf64_Ehdr *header,
			 struct extent *extent)
{
	const uint64_t size = header->e_shnum * sizeof(Elf64_Shdr);
	scoped_free byte_vec table = { 0 };
	struct deltac_error ignored;

	if (!extend(extent, header->e_shoff, size) ||
	    !file_read_vec(file, base + header->e_shoff, size, &table, &ignored))
		return;
	for (size_t i = 0; i < header->e_shnum; i++) {
		const Elf64_Shdr *section = (const Elf64_Shdr *)table.at + i;

		if (section->sh_type != SHT_NOBITS)
			extend(extent, section->sh_offset, section->sh_size);
	}
}

/* The file ID also covers bytes that no ELF header mentions, such as a signature at the end. */
static void add_zip_entry(const struct file *file, uint64_t base, struct extent *extent)
{
	const uint64_t size = MIN(base, ZIP_SEARCH_BYTES);
	scoped_free byte_vec before = { 0 };
	struct deltac_error ignored;

	if (!file_read_vec(file, base - size, size, &before, &ignored))
		return;
	for (uint64_t back = ZIP_HEADER_BYTES; back <= size; back++) {
		struct cursor entry = cursor_over(before.at + size - back, back);
		struct cursor method = cursor_from(entry, ZIP_METHOD_AT);
		struct cursor sizes = cursor_from(entry, ZIP_SIZE_AT);
		uint32_t member = cursor_u32(&sizes), name = cursor_u16(&sizes);

		if (memcmp(entry.at, "PK\3\4", 4) == 0 && !cursor_u16(&method) &&
		    ZIP_HEADER_BYTES + name + cursor_u16(&sizes) == back && member != UINT32_MAX) {
			extend(extent, 0, member);
			return;
		}
	}
}

static bool narrow(struct file *file, uint64_t base, uint64_t file_off)
{
	struct extent extent;
	Elf64_Ehdr header;

	if (!read_segments(file, base, &header, &extent) || file_off - base >= extent.code_end)
		return false;
	add_sections(file, base, &header, &extent);
	add_zip_entry(file, base, &extent);
	file->base = base;
	file->embedded_size = extent.size;
	return true;
}

bool embedded_narrow(struct file *file, uint64_t base)
{
	return narrow(file, base, base);
}

bool embedded_find(struct file *file, uint64_t file_off)
{
	for (uint64_t base = file_off - file_off % MIN_PAGE_BYTES;
	     base && file_off < file_size(file) && file_off - base <= EMBEDDED_SEARCH_BYTES;
	     base -= MIN_PAGE_BYTES)
		if (narrow(file, base, file_off))
			return true;
	return false;
}
