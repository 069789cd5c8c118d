/* Reads entries of the dynamic segment, and the symbols and relocations that they lead to. */
#include "elf/dynamic.h"

#include <string.h>

#define MAX_CHAIN 256 /* linkers keep to a few symbols */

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

static bool symbol_at(const struct image *image, uint64_t index, Elf64_Sym *symbol)
{
	return index && image_peek(image, dynamic_value(image, DT_SYMTAB) + index * sizeof(*symbol),
				   symbol, sizeof(*symbol));
}

bool relocation_symbol(const struct image *image, const Elf64_Rela *rela, Elf64_Sym *symbol)
{
	return symbol_at(image, ELF64_R_SYM(rela->r_info), symbol);
}

char *dynamic_string(const struct image *image, uint64_t offset, char *name, size_t room)
{
	uint64_t vaddr = dynamic_value(image, DT_STRTAB) + offset, file_off;
	size_t size = MIN(image_locate(image, vaddr, &file_off), room - 1);

	name[image_peek(image, vaddr, name, size) ? size : 0] = '\0';
	return name;
}

static bool symbol_is(const struct image *image, uint32_t index, const char *name,
		      Elf64_Sym *symbol)
{
	char found[128];

	return symbol_at(image, index, symbol) && symbol->st_shndx != SHN_UNDEF &&
	       strcmp(dynamic_name(image, symbol, found, sizeof(found)), name) == 0;
}

/* A 32-bit word of a hash table, or 0. */
static uint32_t table_word(const struct image *image, uint64_t table, uint64_t index)
{
	uint32_t word;

	return image_peek(image, table + 4 * index, &word, sizeof(word)) ? word : 0;
}

/* Every build looks up symbols, and loading libelf for this would slow the small ones. */
static uint32_t gnu_hash(const char *name)
{
	uint32_t hash = 5381;

	while (*name)
		hash = 33 * hash + (uint8_t)*name++;
	return hash;
}

/* DT_GNU_HASH: a header, a Bloom filter, buckets, and hashes whose low bit ends a chain. */
static bool find_by_gnu_hash(const struct image *image, uint64_t table, const char *name,
			     Elf64_Sym *symbol)
{
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} header;
	uint32_t hash = gnu_hash(name), index, held = 0;

	if (!image_peek(image, table, &header, sizeof(header)) || !header.buckets)
		return false;
	table += sizeof(header) + 8ULL * header.bloom_words;
	index = table_word(image, table, hash % header.buckets);
	for (int i = 0; index && index >= header.first_symbol && !(held & 1) && i < MAX_CHAIN;
	     i++, index++) {
		held = table_word(image, table,
				  (uint64_t)header.buckets + index - header.first_symbol);
		if ((held | 1) == (hash | 1) && symbol_is(image, index, name, symbol))
			return true;
	}
	return false;
}

/* DT_HASH: two counts, buckets, and for each symbol the next of its chain. */
static bool find_by_hash(const struct image *image, uint64_t table, const char *name,
			 Elf64_Sym *symbol)
{
	uint64_t buckets = table_word(image, table, 0);
	uint32_t index = buckets ? table_word(image, table, 2 + elf_hash(name) % buckets) : 0;

	for (int i = 0; index && i < MAX_CHAIN; i++) {
		if (symbol_is(image, index, name, symbol))
			return true;
		index = table_word(image, table, 2 + buckets + index);
	}
	return false;
}

bool dynamic_symbol(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	uint64_t table = dynamic_value(image, DT_GNU_HASH);

	if (table)
		return find_by_gnu_hash(image, table, name, symbol);
	table = dynamic_value(image, DT_HASH);
	return table && find_by_hash(image, table, name, symbol);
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

bool dynamic_soname_begins(const struct image *image, const char *prefix)
{
	const uint64_t soname = dynamic_value(image, DT_SONAME);
	char name[16];
	const size_t size = strnlen(prefix, sizeof(name));

	return soname && image_peek(image, dynamic_value(image, DT_STRTAB) + soname, name, size) &&
	       memcmp(name, prefix, size) == 0;
}

/* A library may be runnable too, as glibc is, but then it has a soname. */
bool image_is_program(const struct image *image)
{
	return image->header->e_type == ET_EXEC || dynamic_value(image, DT_FLAGS_1) & DF_1_PIE ||
	       (image_segment(image, PT_INTERP) && !dynamic_value(image, DT_SONAME));
}
