/*
 * Prepares a private mapping of the file before libdw sees it. libdw decompresses every
 * section that it knows, so those that names do not need are hidden from it. So are
 * .gnu_debugaltlink and .debug_sup, whose paths it would open whatever lies there.
 */
#include "symbols/dwarf_file.h"

#include <zstd.h>

#include "elf/notes.h"

#define COMPRESSED_WITH_ZSTD 2
#define MAX_RATIO 1032 /* zlib's own */

const Elf64_Shdr *dwarf_entries_section(const struct image *image)
{
	return image_section(image, ".debug_info") ?: image_section(image, ".zdebug_info");
}

/* What follows ".debug_" or ".zdebug_" in a section's name, or NULL. */
static const char *suffix_of(const char *name)
{
	return strncmp(name, ".debug_", 7) == 0	   ? name + 7
	       : strncmp(name, ".zdebug_", 8) == 0 ? name + 8
						   : NULL;
}

/* Also with ".dwo" after it. */
static bool is_needed(const char *suffix)
{
	static const char *const needed[] = { "abbrev", "addr",	       "cu_index", "info",
					      "line",	"line_str",    "ranges",   "rnglists",
					      "str",	"str_offsets", "sup" };
	size_t size = strcspn(suffix, ".");

	for (size_t i = 0; i < ARRAY_LEN(needed); i++)
		if (strncmp(suffix, needed[i], size) == 0 && !needed[i][size])
			return true;
	return false;
}

static struct cursor contents_of(Elf_Scn *section)
{
	const Elf_Data *data = elf_getdata(section, NULL);

	return cursor_over(data ? data->d_buf : NULL, data && data->d_buf ? data->d_size : 0);
}

static bool read_id(struct build_id *id, struct cursor c)
{
	if (c.failed || cursor_left(&c) > sizeof(id->bytes))
		return false;
	*id = (struct build_id){ .size = cursor_left(&c) };
	memcpy(id->bytes, c.at, id->size);
	return true;
}

/* A path, and then that file's build ID. */
static void read_altlink(struct dwarf_file *dwarf, struct cursor c)
{
	const char *path = cursor_string(&c);

	if (read_id(&dwarf->common_id, c))
		dwarf->common_path = path;
}

/* DWARF 5's form of the same (7.3.6). Both files have the section, with one checksum. */
static void read_supplement(struct dwarf_file *dwarf, struct cursor c)
{
	bool is_common = cursor_u16(&c) && cursor_u8(&c);
	const char *path = cursor_string(&c);
	struct cursor checksum = cursor_cut(&c, cursor_uleb(&c));

	if (read_id(is_common ? &dwarf->own_id : &dwarf->common_id, checksum) && !is_common)
		dwarf->common_path = path;
}

/* libelf knows zstd only from 0.189, and only if it was built with it. */
static bool decompress(struct dwarf_file *dwarf, Elf_Scn *section, GElf_Shdr *header)
{
	Elf_Data *data;
	GElf_Chdr packed;
	size_t size;

	if (!gelf_getchdr(section, &packed))
		return false;
	if (packed.ch_type != COMPRESSED_WITH_ZSTD)
		return elf_compress(section, 0, 0) >= 0;
	if (elf_compress(section, 0, 0) >= 0)
		return true;
	data = elf_getdata(section, NULL);
	if (packed.ch_size / MAX_RATIO > data->d_size || !vec_push(&dwarf->buffers, NULL) ||
	    !(*vec_last(&dwarf->buffers) = malloc(packed.ch_size + 1)))
		return false;
	size = ZSTD_decompress(*vec_last(&dwarf->buffers), packed.ch_size,
			       (char *)data->d_buf + sizeof(packed), data->d_size - sizeof(packed));
	if (size != packed.ch_size)
		return false;
	data->d_buf = *vec_last(&dwarf->buffers);
	header->sh_size = data->d_size = size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

static bool prepare_section(struct dwarf_file *dwarf, Elf_Scn *section, size_t names,
			    struct deltac_error *err)
{
	const char *name, *suffix;
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
	    !(name = elf_strptr(dwarf->elf, names, header.sh_name)))
		return true;
	if (header.sh_type == SHT_NOTE && !dwarf->own_id.size)
		notes_build_id(contents_of(section), header.sh_addralign, &dwarf->own_id);
	suffix = suffix_of(name);
	if (!suffix && strcmp(name, ".gnu_debugaltlink") != 0)
		return true;
	if (suffix && is_needed(suffix)) {
		if (header.sh_flags & SHF_COMPRESSED && !decompress(dwarf, section, &header))
			return fail(err, DELTAC_CORRUPT, "cannot decompress %.40s", name);
		if (name[1] == 'z')
			elf_compress_gnu(section, 0, 0);
		if (strcmp(suffix, "sup") != 0)
			return true;
		read_supplement(dwarf, contents_of(section));
	} else if (!suffix) {
		read_altlink(dwarf, contents_of(section));
	}
	header.sh_type = SHT_NOBITS;
	return gelf_update_shdr(section, &header) ||
	       fail(err, DELTAC_CORRUPT, "%s", elf_errmsg(-1));
}

bool dwarf_file_open_sections(struct dwarf_file *dwarf, const struct file *file,
			      struct deltac_error *err)
{
	size_t names;

	*dwarf = (struct dwarf_file){ 0 };
	if (!vec_push(&dwarf->buffers, NULL))
		return fail_memory(err);
	dwarf->elf = libelf_begin(file, ELF_C_READ_MMAP_PRIVATE, dwarf->buffers.at);
	if (!dwarf->elf || gelf_getclass(dwarf->elf) != ELFCLASS64 ||
	    elf_getshdrstrndx(dwarf->elf, &names) != 0)
		return fail(err, DELTAC_CORRUPT, "its section headers are damaged");
	for (Elf_Scn *section = NULL; (section = elf_nextscn(dwarf->elf, section));)
		if (!prepare_section(dwarf, section, names, err))
			return false;
	return true;
}

bool dwarf_file_open(struct dwarf_file *dwarf, const struct file *file, struct deltac_error *err)
{
	if (!dwarf_file_open_sections(dwarf, file, err))
		return false;
	dwarf->dwarf = dwarf_begin_elf(dwarf->elf, DWARF_C_READ, NULL);
	return dwarf->dwarf || fail(err, DELTAC_CORRUPT, "%s", dwarf_errmsg(-1));
}

void dwarf_file_close(struct dwarf_file *dwarf)
{
	dwarf_end(dwarf->dwarf);
	elf_end(dwarf->elf);
	vec_each (buffer, &dwarf->buffers)
		free(*buffer);
	vec_free(&dwarf->buffers);
	*dwarf = (struct dwarf_file){ 0 };
}

struct cursor dwarf_file_section(const struct dwarf_file *dwarf, const char *name, Elf_Scn **after)
{
	Elf_Scn *section = after ? *after : NULL;
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(dwarf->elf, &names);
	while ((section = elf_nextscn(dwarf->elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    strcmp(suffix_of(elf_strptr(dwarf->elf, names, header.sh_name) ?: "") ?: "",
			   suffix_of(name)) == 0)
			break;
	if (after)
		*after = section;
	return contents_of(section);
}
