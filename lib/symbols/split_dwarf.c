/*
 * Shows libdw each split unit as an ELF file of its own, in memory. Its sections point into the
 * .dwo or .dwp file, and at the skeleton's share of .debug_addr and .debug_ranges.
 */
#include "symbols/split_dwarf.h"

#include <dwarf.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>

#include "symbols/dwarf_names.h"

enum part {
	INFO,
	ABBREV,
	STR_OFFSETS,
	RNGLISTS,
	STR,
	ADDR,
	RANGES,
	PART_COUNT
};

static const struct {
	char name[24];
	uint32_t column; /* its DW_SECT_* in a package's index (DWARF 5, 7.3.5); 0: it has none */
} parts[PART_COUNT] = {
	[INFO] = { ".debug_info.dwo", 1 },
	[ABBREV] = { ".debug_abbrev.dwo", 3 },
	[STR_OFFSETS] = { ".debug_str_offsets.dwo", 6 },
	[RNGLISTS] = { ".debug_rnglists.dwo", 8 },
	[STR] = { ".debug_str.dwo", 0 },
	[ADDR] = { ".debug_addr.dwo", 0 },
	[RANGES] = { ".debug_ranges.dwo", 0 },
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[1 + PART_COUNT + 1];
	char names[sizeof(parts) + 1];
};

struct request {
	struct split_unit *unit;
	struct split_search *search;
	uint64_t id;
	struct cursor parts[PART_COUNT];
	struct deltac_error *err; /* its code is 0 until a file is there that does not serve */
};

const char *split_name_of(Dwarf_Die *skeleton)
{
	return dwarf_entry_text(skeleton, DW_AT_dwo_name)
		       ?: dwarf_entry_text(skeleton, DW_AT_GNU_dwo_name);
}

static void close_view(struct split_unit *unit)
{
	dwarf_end(unit->dwarf);
	elf_end(unit->elf);
	free(unit->headers);
	unit->dwarf = NULL;
	unit->elf = NULL;
	unit->headers = NULL;
}

void split_unit_close(struct split_unit *unit)
{
	close_view(unit);
	dwarf_file_close(&unit->file);
}

void split_search_close(struct split_search *search)
{
	dwarf_file_close(&search->package);
}

/* Each part's section begins as a stand-in of one byte. */
static void fill_headers(struct headers *h, const Elf64_Ehdr *model)
{
	h->file = (Elf64_Ehdr){ .e_type = ET_REL,
				.e_machine = model->e_machine,
				.e_version = EV_CURRENT,
				.e_shoff = offsetof(struct headers, sections),
				.e_ehsize = sizeof(Elf64_Ehdr),
				.e_shentsize = sizeof(Elf64_Shdr),
				.e_shnum = ARRAY_LEN(h->sections),
				.e_shstrndx = 1 + PART_COUNT };
	memcpy(h->file.e_ident, model->e_ident, EI_NIDENT);
	memcpy(h->names + 1, parts, sizeof(parts));
	for (size_t i = 0; i < PART_COUNT; i++)
		h->sections[1 + i] = (Elf64_Shdr){ .sh_name = 1 + i * sizeof(*parts),
						   .sh_type = SHT_PROGBITS,
						   .sh_size = 1 };
	h->sections[1 + PART_COUNT] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
						    .sh_offset = offsetof(struct headers, names),
						    .sh_size = sizeof(h->names) };
}

static bool point_at(Elf_Data *data, struct cursor contents)
{
	if (data) {
		data->d_buf = (void *)contents.at;
		data->d_size = cursor_left(&contents);
	}
	return data;
}

/* True, with the unit open, if the request's parts hold the unit that has its ID. */
static bool try_parts(const struct request *r)
{
	struct split_unit *unit = r->unit;
	bool ok = (unit->headers = calloc(1, sizeof(struct headers)));
	uint64_t id;
	uint8_t type;

	if (ok) {
		fill_headers(unit->headers, r->search->image->header);
		unit->elf = elf_memory(unit->headers, sizeof(struct headers));
	}
	/* Some releases of libdw take the raw data, and some the other. */
	for (size_t i = 0; i < PART_COUNT && ok; i++) {
		Elf_Scn *section = elf_getscn(unit->elf, 1 + i);

		ok = point_at(elf_getdata(section, NULL), r->parts[i]) &&
		     point_at(elf_rawdata(section, NULL), r->parts[i]);
	}
	unit->dwarf = ok ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
	for (Dwarf_CU *at = NULL;
	     dwarf_get_units(unit->dwarf, at, &at, NULL, &type, &unit->root, NULL) == 0;)
		if (type == DW_UT_split_compile &&
		    dwarf_cu_info(at, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 && id == r->id)
			return true;
	close_view(unit);
	return false;
}

static void take_parts(struct request *r, const struct dwarf_file *file)
{
	for (size_t i = 0; i < ADDR; i++)
		r->parts[i] = dwarf_file_section(file, parts[i].name, NULL);
}

/* Narrows the parts to the unit's shares, by a package's index. False if that lacks the unit. */
static bool narrow_parts(struct request *r, struct cursor c)
{
	uint32_t version = cursor_u32(&c);
	uint64_t columns = cursor_u32(&c), units = cursor_u32(&c), slots = cursor_u32(&c), row = 0;
	struct cursor ids = cursor_cut(&c, 8 * slots), rows = cursor_cut(&c, 4 * slots);
	struct cursor kinds = cursor_cut(&c, 4 * columns), offsets, sizes;

	while (cursor_left(&rows) && !row) {
		row = cursor_u32(&rows);
		row = cursor_u64(&ids) == r->id ? row : 0;
	}
	if (!row || row > units || columns > UINT8_MAX)
		return false;
	offsets = cursor_from(c, 4 * columns * (row - 1));
	sizes = cursor_from(offsets, 4 * columns * units);
	while (cursor_left(&kinds)) {
		uint32_t kind = cursor_u32(&kinds), offset = cursor_u32(&offsets);
		uint32_t size = cursor_u32(&sizes);

		/* In GNU's index, for DWARF 4, the number of .debug_rnglists means macros. */
		for (size_t i = 0; i < (version < 5 ? RNGLISTS : STR); i++) {
			struct cursor rest = cursor_from(r->parts[i], offset);

			if (kind == parts[i].column)
				r->parts[i] = cursor_cut(&rest, size);
		}
	}
	return !sizes.failed;
}

/* Opens a path of the host, or of the binary's container. A file that is absent sets no error. */
static bool PRINTF_LIKE(4, 5) open_at(const struct request *r, struct dwarf_file *dwarf,
				      bool in_container, const char *format, ...)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error err;
	char path[PATH_MAX];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	if (length >= PATH_MAX)
		return false;
	if ((in_container ? file_open_in_root(&file, r->search->image->file->root_fd, path, &err)
			  : file_open(&file, path, &err)) &&
	    dwarf_file_open_sections(dwarf, &file, &err) &&
	    (elf_cntl(dwarf->elf, ELF_C_FDREAD) == 0 || fail_memory(&err)))
		return true;
	dwarf_file_close(dwarf);
	if (err.sys_errno != ENOENT && err.sys_errno != ENOTDIR && err.sys_errno != EBADF)
		error_set(r->err, err.code, 0, "its split DWARF in %.200s cannot be read: %.200s",
			  path, err.cause);
	return false;
}

static bool open_package(const struct request *r)
{
	struct split_search *s = r->search;
	const struct file *binary = s->image->file;
	const char *real = binary->in_container ? binary->path : image_real_path(s->image);
	const char *name = strrchr(real ?: binary->path, '/') ?: binary->path;

	vec_each (dir, &s->search->dirs)
		if (open_at(r, &s->package, false, "%s/%s.dwp", *dir, name))
			return true;
	return (real && open_at(r, &s->package, binary->in_container, "%s.dwp", real)) ||
	       (s->path && !binary->in_container &&
		open_at(r, &s->package, false, "%s.dwp", s->path));
}

static bool try_package(struct request *r)
{
	struct split_search *s = r->search;

	if (!s->has_sought_package)
		open_package(r);
	s->has_sought_package = true;
	if (!s->package.elf)
		return false;
	take_parts(r, &s->package);
	return (narrow_parts(r, dwarf_file_section(&s->package, ".debug_cu_index", NULL)) &&
		try_parts(r)) ||
	       fail(r->err, DELTAC_MISMATCH,
		    "the .dwp file with its split DWARF is damaged or from another build");
}

/* Each of the three parts of the path counts only if no later one is absolute. */
static bool try_file(struct request *r, bool in_container, const char *top, const char *folder,
		     const char *name)
{
	struct dwarf_file *file = &r->unit->file;
	Elf_Scn *section = NULL;

	folder = *name == '/' ? "" : folder;
	top = *name == '/' || *folder == '/' ? "" : top;
	if (!open_at(r, file, in_container, "%s%s%s%s%s", top, *top ? "/" : "", folder,
		     *folder ? "/" : "", name))
		return false;
	take_parts(r, file);
	/* gcc gives each type unit a section of its own. */
	do {
		r->parts[INFO] = dwarf_file_section(file, parts[INFO].name, &section);
		if (section && try_parts(r))
			return true;
	} while (section);
	dwarf_file_close(file);
	return fail(r->err, DELTAC_MISMATCH,
		    "its split DWARF in %.300s is damaged or from another build", name);
}

static bool try_files(struct request *r, const char *built_in, const char *name)
{
	const struct split_search *s = r->search;
	const struct file *binary = s->image->file;
	const char *base = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
	const char *folder = s->folder ?: ".";
	char copy[PATH_MAX];

	vec_each (dir, &s->search->dirs)
		if (try_file(r, false, *dir, "", name) || try_file(r, false, *dir, "", base))
			return true;
	if (binary->in_container && path_format(copy, "%s", binary->path))
		folder = dirname(copy);
	return try_file(r, binary->in_container, folder, built_in, name) ||
	       try_file(r, binary->in_container, folder, "", name) ||
	       try_file(r, binary->in_container, folder, "", base);
}

bool split_unit_open(struct split_unit *unit, struct split_search *search, Dwarf_Die *skeleton,
		     struct deltac_error *err)
{
	struct request r = { .unit = unit, .search = search, .err = err };
	const char *name = split_name_of(skeleton);

	*err = (struct deltac_error){ 0 };
	dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &r.id, NULL, NULL);
	r.parts[ADDR] = cursor_from(dwarf_file_section(search->skeletons, ".debug_addr", NULL),
				    dwarf_entry_number(skeleton, DW_AT_addr_base)
					    ?: dwarf_entry_number(skeleton, DW_AT_GNU_addr_base));
	r.parts[RANGES] = cursor_from(dwarf_file_section(search->skeletons, ".debug_ranges", NULL),
				      dwarf_entry_number(skeleton, DW_AT_GNU_ranges_base));
	if (try_package(&r) ||
	    try_files(&r, dwarf_entry_text(skeleton, DW_AT_comp_dir) ?: "", name))
		return true;
	return !err->code &&
	       fail(err, DELTAC_MISMATCH, "its split DWARF is not at hand, such as %.300s", name);
}
