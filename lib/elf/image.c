/* Opens ELF files, distrusting their headers, and finds their code. */
#include "elf/image.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#define NAMES_MAX_BYTES (256 * LIMIT_HEADERS)
#define MAX_DYNAMIC_ENTRIES 512
#define END_BYTES 4096
/* Copying this much costs about as much as the scattered reads that it saves. */
#define SMALL_FILE_BYTES (64U << 10)
/* Copying this much costs about as much as another system call. */
#define MAX_SKIPPED_BYTES 4096

/* The copy of these bytes of the file that the image holds, or NULL. */
static const uint8_t *find_held(const struct image *image, uint64_t file_off, uint64_t size)
{
	uint64_t into_tail = file_off - (file_size(image->file) - image->tail.len);

	if (size && lies_within(file_off, size, image->head.len))
		return image->head.at + file_off;
	return size && lies_within(into_tail, size, image->tail.len) ? image->tail.at + into_tail
								     : NULL;
}

bool image_read_at(const struct image *image, uint64_t file_off, void *to, size_t size,
		   struct deltac_error *err)
{
	const uint8_t *held = find_held(image, file_off, size);

	return held ? memcpy(to, held, size) != NULL
		    : file_read(image->file, file_off, to, size, err);
}

bool image_read_vec_at(const struct image *image, uint64_t file_off, uint64_t size, byte_vec *bytes,
		       struct deltac_error *err)
{
	const uint8_t *held = find_held(image, file_off, size);

	bytes->len = 0;
	return held ? bytes_append(bytes, held, size) || fail_memory(err)
		    : file_read_vec(image->file, file_off, size, bytes, err);
}

/* Reads `count` headers into new memory, whose address it stores in *table even if it fails. */
static bool read_table(const struct image *image, uint64_t file_off, uint64_t count,
		       size_t entry_size, void *table, struct deltac_error *err)
{
	byte_vec bytes = { 0 };
	bool ok;

	if (!count)
		return true;
	if (!lies_within(file_off, count * entry_size, file_size(image->file)))
		return fail(err, DELTAC_TRUNCATED, "cut short: its ELF headers lie past its end");
	ok = image_read_vec_at(image, file_off, count * entry_size, &bytes, err);
	*(void **)table = bytes.at;
	return ok;
}

/*
 * With PN_XNUM the segment count is in section header 0, at the end of the core. If that was
 * cut off, the count follows from the kernel's layout: the notes come right after the program
 * headers.
 */
static bool count_core_segments(const struct file *file, const Elf64_Ehdr *header, uint64_t *count,
				struct deltac_error *err)
{
	Elf64_Shdr section;
	Elf64_Phdr first;

	*count = header->e_phoff ? header->e_phnum : 0;
	if (*count != PN_XNUM)
		return true;
	if (header->e_shoff && lies_within(header->e_shoff, sizeof(section), file_size(file))) {
		if (!file_read(file, header->e_shoff, &section, sizeof(section), err))
			return false;
		*count = section.sh_info;
		return true;
	}
	if (!file_read(file, header->e_phoff, &first, sizeof(first), err))
		return false;
	*count = (first.p_offset - header->e_phoff) / sizeof(first);
	return (first.p_type == PT_NOTE && first.p_offset > header->e_phoff &&
		(first.p_offset - header->e_phoff) % sizeof(first) == 0) ||
	       fail(err, DELTAC_TRUNCATED, "cut short: the count of its segments lay past its end");
}

/* The segments of a truncated core are read although it lacks its section headers. */
static bool read_core_segments(struct image *image, const Elf64_Ehdr *header,
			       struct deltac_error *err)
{
	uint64_t count;

	if (!count_core_segments(image->file, header, &count, err))
		return false;
	if (count > LIMIT_SECTION_BYTES / sizeof(Elf64_Phdr))
		return fail(err, DELTAC_TOO_LARGE,
			    "its program headers are past the limit of %u MiB",
			    LIMIT_SECTION_BYTES >> 20);
	if (!read_table(image, header->e_phoff, count, sizeof(Elf64_Phdr), &image->segments, err))
		return false;
	image->segment_count = count;
	return true;
}

bool file_may_be_elf(const struct file *file)
{
	char magic[SELFMAG];

	return file_size(file) >= SELFMAG &&
	       (!file_read(file, 0, magic, SELFMAG, &(struct deltac_error){ 0 }) ||
		memcmp(magic, ELFMAG, SELFMAG) == 0);
}

/* Reads the file's head, and sets `header` and `arch` if it is of the kind that is wanted. */
static bool check_header(struct image *image, bool is_core, struct deltac_error *err)
{
	uint64_t size = file_size(image->file);
	Elf64_Ehdr header = { 0 };
	unsigned int machine;
	bool is_big_endian, is_64bit;

	if (!size)
		return fail(err, DELTAC_WRONG_TYPE, "empty file, not an ELF file");
	if (!file_read_vec(image->file, 0, MIN(size, END_BYTES), &image->head, err))
		return false;
	memcpy(&header, image->head.at, MIN(size, sizeof(header)));
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return fail(err, DELTAC_WRONG_TYPE, "not an ELF file");
	if (size < sizeof(header))
		return fail(err, DELTAC_TRUNCATED, "cut short inside its ELF header");

	is_big_endian = header.e_ident[EI_DATA] != ELFDATA2LSB;
	is_64bit = header.e_ident[EI_CLASS] == ELFCLASS64;
	machine = is_big_endian ? be16toh(header.e_machine) : le16toh(header.e_machine);
	image->arch = arch_by_machine(machine);
	if (is_big_endian || !is_64bit || !image->arch)
		return fail(err, DELTAC_UNSUITABLE,
			    "unsupported architecture: %s%s%s (ELF machine %u); deltac handles %s",
			    is_64bit ? "" : "32-bit ", is_big_endian ? "big-endian " : "",
			    arch_machine_name(machine, is_64bit), machine, arch_list_names().text);
	if (is_core && header.e_type != ET_CORE)
		return fail(err, DELTAC_WRONG_TYPE, "not a core file");
	if (header.e_type == ET_REL)
		return fail(err, DELTAC_UNSUITABLE,
			    "a relocatable object: its addresses are not final until it is linked");
	if (!is_core && header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return fail(err, DELTAC_UNSUITABLE, "%s, not an executable or a shared library",
			    header.e_type == ET_CORE ? "a core file"
						     : "an unknown type of ELF file");
	image->header = (const Elf64_Ehdr *)image->head.at;
	return true;
}

static bool read_headers(struct image *image, struct deltac_error *err)
{
	const Elf64_Ehdr *header = image->header;
	uint64_t segments = header->e_phoff ? header->e_phnum : 0;
	uint64_t sections = header->e_shoff ? header->e_shnum : 0;
	Elf64_Shdr first;

	if (header->e_ident[EI_VERSION] != EV_CURRENT)
		return fail(err, DELTAC_CORRUPT, "bad ELF headers: unknown version");
	if (header->e_shoff && !sections) {
		if (!image_read_at(image, header->e_shoff, &first, sizeof(first), err))
			return false;
		sections = first.sh_size;
	}
	if (sections > LIMIT_HEADERS || header->e_phnum == PN_XNUM)
		return fail(err, DELTAC_TOO_LARGE, "past the limit of %u sections or segments",
			    LIMIT_HEADERS);
	if (!read_table(image, header->e_phoff, segments, sizeof(Elf64_Phdr), &image->segments,
			err) ||
	    !read_table(image, header->e_shoff, sections, sizeof(Elf64_Shdr), &image->sections,
			err))
		return false;
	image->segment_count = segments;
	image->section_count = sections;
	return true;
}

static int compare_loads(const void *a, const void *b)
{
	const struct load *first = a, *second = b;

	if (first->range.start != second->range.start)
		return COMPARE(first->range.start, second->range.start);
	if (first->range.end != second->range.end)
		return COMPARE(second->range.end, first->range.end);
	return COMPARE(first->file_off, second->file_off);
}

static bool list_loads(struct image *image, struct deltac_error *err)
{
	size_t kept = 0;

	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		uint64_t size = MIN(segment->p_filesz, UINT64_MAX - segment->p_vaddr);
		struct load load = { { segment->p_vaddr, segment->p_vaddr + size },
				     segment->p_offset };

		if (segment->p_type == PT_LOAD && size && !vec_push(&image->loads, load))
			return fail_memory(err);
	}
	vec_sort(&image->loads, compare_loads);
	vec_each (load, &image->loads)
		if (!kept || load->range.end > image->loads.at[kept - 1].range.end)
			image->loads.at[kept++] = *load;
	image->loads.len = kept;
	return true;
}

/* Copies the section names, up to their last NUL. */
static bool read_section_names(struct image *image, struct deltac_error *err)
{
	size_t index = image->header->e_shstrndx == SHN_XINDEX && image->section_count
			       ? image->sections[0].sh_link
			       : image->header->e_shstrndx;
	const Elf64_Shdr *table = index ? image_section_at(image, index) : NULL;
	byte_vec *names = &image->section_names;

	if (!table || table->sh_type != SHT_STRTAB ||
	    !lies_within(table->sh_offset, table->sh_size, file_size(image->file)))
		return true;
	if (!image_read_vec_at(image, table->sh_offset, MIN(table->sh_size, NAMES_MAX_BYTES), names,
			       err))
		return false;
	while (names->len && *vec_last(names))
		names->len--;
	return true;
}

/* A dynamic segment that cannot be read counts as empty. */
static bool read_dynamic(struct image *image, struct deltac_error *err)
{
	const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
	size_t count =
		segment ? MIN(segment->p_filesz / sizeof(Elf64_Dyn), MAX_DYNAMIC_ENTRIES) : 0;

	if (!vec_reserve(&image->dynamic, count))
		return fail_memory(err);
	if (count &&
	    image_peek(image, segment->p_vaddr, image->dynamic.at, count * sizeof(Elf64_Dyn)))
		image->dynamic.len = count;
	return true;
}

bool image_open_headers(struct image *image, const struct file *file, struct deltac_error *err)
{
	uint64_t size = file_size(file);
	uint64_t tail_size = size <= SMALL_FILE_BYTES ? size : END_BYTES;

	*image = (struct image){ .file = file };
	return check_header(image, false, err) &&
	       file_read_vec(file, size - tail_size, tail_size, &image->tail, err) &&
	       read_headers(image, err) && list_loads(image, err) &&
	       read_section_names(image, err) && read_dynamic(image, err);
}

bool image_open_core(struct image *image, const struct file *file, struct deltac_error *err)
{
	*image = (struct image){ .file = file };
	return check_header(image, true, err) && read_core_segments(image, image->header, err);
}

bool image_is_debug_file(const struct image *image)
{
	bool has_empty_code = false;

	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = image_section_at(image, i);

		if (section_is_code(section) && section->sh_type != SHT_NOBITS)
			return false;
		has_empty_code |= section->sh_type == SHT_NOBITS &&
				  (section_is_code(section) ||
				   strcmp(image_section_name(image, section), ".eh_frame") == 0);
	}
	return has_empty_code;
}

/* Sorts the ranges and joins those that touch. */
static void join_ranges(range_vec *ranges)
{
	size_t kept = 0;

	vec_sort(ranges, compare_u64);
	vec_each (range, ranges) {
		if (kept && range->start <= ranges->at[kept - 1].end)
			ranges->at[kept - 1].end = MAX(ranges->at[kept - 1].end, range->end);
		else
			ranges->at[kept++] = *range;
	}
	ranges->len = kept;
}

static bool find_code_segments(struct image *image, struct deltac_error *err)
{
	uint64_t size = file_size(image->file);
	uint64_t total = 0;

	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		struct range range = { segment->p_vaddr, segment->p_vaddr + segment->p_filesz };

		if (segment->p_type != PT_LOAD || !segment->p_filesz)
			continue;
		if (!lies_within(segment->p_offset, segment->p_filesz, size))
			return fail(err, DELTAC_TRUNCATED,
				    "cut short: segment %zu lies past its end", i);
		if (!(segment->p_flags & PF_X))
			continue;
		total += segment->p_filesz;
		if (range.end < range.start || total / 2 > size)
			return fail(err, DELTAC_CORRUPT, "segment %zu claims an impossible range",
				    i);
		if (!vec_push(&image->code, range))
			return fail_memory(err);
	}
	if (total > LIMIT_CODE_BYTES)
		return fail(err, DELTAC_TOO_LARGE, "its code is past the limit of %llu GiB",
			    LIMIT_CODE_BYTES >> 30);
	join_ranges(&image->code);
	return true;
}

/* An executable segment often holds headers and constants too; sections tell them apart. */
static bool narrow_to_sections(struct image *image, struct deltac_error *err)
{
	range_vec sections = { 0 };

	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = image_section_at(image, i);
		const struct range *segment = image_code_at(image, section->sh_addr);
		struct range range = { section->sh_addr, section->sh_addr };

		if (!section_is_code(section) || !segment)
			continue;
		range.end += MIN(section->sh_size, segment->end - range.start);
		if (!vec_push(&sections, range)) {
			vec_free(&sections);
			return fail_memory(err);
		}
	}
	if (image->section_count > 1) {
		join_ranges(&sections);
		vec_free(&image->code);
		image->code = sections;
	}
	return true;
}

bool image_open(struct image *image, const struct file *file, struct deltac_error *err)
{
	if (!image_open_headers(image, file, err))
		return false;
	if (image_is_debug_file(image))
		return fail(
			err, DELTAC_UNSUITABLE,
			"a separate debug file, which holds no code: name its binary, and its folder with --debug-dir");
	if (!find_code_segments(image, err) || !narrow_to_sections(image, err))
		return false;
	image->code_bytes = ranges_size(&image->code);
	return true;
}

void image_drop_caches(struct image *image)
{
	if (image->libelf)
		elf_end(image->libelf);
	free(image->libelf_bytes);
	image->libelf_bytes = NULL;
	image->libelf = NULL;
	vec_free(&image->tail);
}

void image_close(struct image *image)
{
	image_drop_caches(image);
	free(image->real_path);
	vec_free(&image->head);
	free(image->segments);
	free(image->sections);
	vec_free(&image->dynamic);
	vec_free(&image->loads);
	vec_free(&image->section_names);
	vec_free(&image->code);
	*image = (struct image){ 0 };
}

Elf *libelf_begin(const struct file *file, Elf_Cmd command, void **bytes)
{
	struct deltac_error ignored;

	elf_version(EV_CURRENT);
	if (!file->base)
		return elf_begin(file->fd, command, NULL);
	free(*bytes);
	*bytes = malloc(file_size(file));
	return *bytes && file_read(file, 0, *bytes, file_size(file), &ignored)
		       ? elf_memory(*bytes, file_size(file))
		       : NULL;
}

Elf *image_elf(const struct image *image)
{
	struct image *cache = (struct image *)image;

	if (!image->libelf)
		cache->libelf = libelf_begin(image->file, ELF_C_READ, &cache->libelf_bytes);
	return image->libelf;
}

const char *image_real_path(const struct image *image)
{
	if (!image->real_path && image->file->stat.st_nlink)
		((struct image *)image)->real_path = realpath(image->file->path, NULL);
	return image->real_path;
}

const char *image_section_name(const struct image *image, const Elf64_Shdr *section)
{
	const byte_vec *names = &image->section_names;

	return section->sh_name < names->len ? (const char *)names->at + section->sh_name : "";
}

const Elf64_Shdr *image_section(const struct image *image, const char *name)
{
	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = image_section_at(image, i);

		if (section->sh_type != SHT_NOBITS &&
		    strcmp(image_section_name(image, section), name) == 0)
			return section;
	}
	return NULL;
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == type)
			return &image->segments[i];
	return NULL;
}

uint64_t image_locate(const struct image *image, uint64_t vaddr, uint64_t *file_off)
{
	size_t before = vec_count_up_to(&image->loads, vaddr);
	const struct load *load = before ? &image->loads.at[before - 1] : NULL;

	*file_off = 0;
	if (!load || vaddr >= load->range.end)
		return 0;
	*file_off = load->file_off + (vaddr - load->range.start);
	return load->range.end - vaddr;
}

bool image_peek(const struct image *image, uint64_t vaddr, void *to, size_t size)
{
	struct deltac_error ignored;
	uint64_t file_off;

	return image_locate(image, vaddr, &file_off) >= size &&
	       image_read_at(image, file_off, to, size, &ignored);
}

bool image_read_to(const struct image *image, uint64_t vaddr, uint8_t *to, size_t size,
		   struct deltac_error *err)
{
	for (size_t part; size; vaddr += part, to += part, size -= part) {
		uint64_t file_off;

		part = image_locate(image, vaddr, &file_off);
		part = MIN(part, size);
		if (!part)
			return fail(err, DELTAC_CORRUPT, "no segment holds address 0x%" PRIx64,
				    vaddr);
		if (!image_read_at(image, file_off, to, part, err))
			return false;
	}
	return true;
}

bool image_read(const struct image *image, struct range range, byte_vec *bytes,
		struct deltac_error *err)
{
	const uint64_t size = range.end - range.start;

	bytes->len = 0;
	if (size > file_size(image->file))
		return fail(err, DELTAC_CORRUPT, "its code is larger than the file");
	if (!vec_reserve(bytes, size))
		return fail_memory(err);
	if (!image_read_to(image, range.start, bytes->at, size, err))
		return false;
	bytes->len = size;
	return true;
}

const struct range *image_code_at(const struct image *image, uint64_t vaddr)
{
	return ranges_find(&image->code, vaddr);
}

size_t image_ranges_per_read(const struct image *image, const struct range *ranges, size_t count,
			     uint64_t max_bytes)
{
	const struct range *code = image_code_at(image, ranges->start);
	size_t taken = 1;

	while (taken < count && code && ranges[taken].end <= code->end &&
	       ranges[taken].start - ranges[taken - 1].end <= MAX_SKIPPED_BYTES &&
	       ranges[taken].end - ranges->start <= max_bytes)
		taken++;
	return taken;
}
