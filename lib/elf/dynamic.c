/* Reads entries of the dynamic segment, and the relocation tables that they point to. */
#include "elf/dynamic.h"

uint64_t dynamic_value(const struct image *image, int64_t tag)
{
	vec_each (entry, &image->dynamic) {
		if (entry->d_tag == DT_NULL)
			break;
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	}
	return 0;
}

bool dynamic_relocations(const struct image *image, int64_t table_tag, int64_t size_tag,
			 uint64_t skipped, rela_vec *relocations, struct deltac_error *err)
{
	uint64_t vaddr = dynamic_value(image, table_tag);
	uint64_t size = vaddr ? dynamic_value(image, size_tag) : 0;
	size_t count = size / sizeof(Elf64_Rela) - MIN(skipped, size / sizeof(Elf64_Rela));
	uint64_t file_off;

	if (!count || size > LIMIT_SECTION_BYTES || size > image_locate(image, vaddr, &file_off))
		return true;
	if (!vec_reserve(relocations, count))
		return fail_memory(err);
	if (!image_read_at(image, file_off + skipped * sizeof(Elf64_Rela),
			   relocations->at + relocations->len, count * sizeof(Elf64_Rela), err))
		return false;
	relocations->len += count;
	return true;
}

bool dynamic_all_relocations(const struct image *image, rela_vec *all, struct deltac_error *err)
{
	/* A static executable has no dynamic segment; its start-up code applies this section. */
	const Elf64_Shdr *section =
		image_segment(image, PT_DYNAMIC) ? NULL : image_section(image, ".rela.plt");
	size_t count = section ? section->sh_size / sizeof(*all->at) : 0;

	if (!count || section->sh_size > LIMIT_SECTION_BYTES)
		return dynamic_relocations(image, DT_JMPREL, DT_PLTRELSZ, 0, all, err) &&
		       dynamic_relocations(image, DT_RELA, DT_RELASZ,
					   dynamic_value(image, DT_RELACOUNT), all, err);
	if (!vec_reserve(all, count))
		return fail_memory(err);
	all->len = count;
	return file_read(image->file, section->sh_offset, all->at, count * sizeof(*all->at), err);
}
