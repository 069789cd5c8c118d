/*
 * An open ELF file: its checked headers, where its code is, and its bytes by address.
 * Addresses are those of the file, without a load bias. The image owns its vectors and any
 * libelf handle, and borrows the struct file.
 */
#ifndef ELF_IMAGE_H
#define ELF_IMAGE_H

#include <gelf.h>

#include "arch/arch.h"
#include "base/bounds.h"
#include "base/file.h"

struct range {
	uint64_t start, end;
};

typedef VEC(struct range) range_vec;

/* The one of some sorted and disjoint ranges that holds an address, or NULL. */
static inline const struct range *ranges_find(const range_vec *ranges, uint64_t vaddr)
{
	const size_t before = vec_count_up_to(ranges, vaddr);

	return before && vaddr < ranges->at[before - 1].end ? &ranges->at[before - 1] : NULL;
}

static inline uint64_t ranges_size(const range_vec *ranges)
{
	uint64_t size = 0;

	vec_each (range, ranges)
		size += range->end - range->start;
	return size;
}

/* The part of a PT_LOAD segment that has bytes in the file. */
struct load {
	struct range range;
	uint64_t file_off;
};

struct build_id {
	uint8_t size; /* 0: the file has none */
	uint8_t bytes[LIMIT_BUILD_ID_BYTES];
};

struct image {
	const struct file *file; /* the caller's, open for as long as the image */
	/* The file's two ends, which hold its headers and notes. A small file is all in `tail`. */
	byte_vec head, tail;
	/* NULL until image_elf and image_real_path are called. */
	Elf *libelf;
	void *libelf_bytes;
	char *real_path;
	const struct arch *arch;
	const Elf64_Ehdr *header;
	Elf64_Phdr *segments;
	Elf64_Shdr *sections;
	size_t segment_count, section_count;
	VEC(Elf64_Dyn) dynamic; /* the entries of PT_DYNAMIC */
	VEC(struct load) loads; /* sorted, and none lies inside another */
	byte_vec section_names; /* empty, or ending in a NUL */
	/* Executable sections, or segments in a file without sections; sorted and disjoint. */
	range_vec code;
	uint64_t code_bytes;
};

/* True unless its first bytes can be read, and are not ELF's magic number. */
bool file_may_be_elf(const struct file *file);

/*
 * Fails with DELTAC_WRONG_TYPE for a file that is not ELF, and DELTAC_UNSUITABLE
 * for one that is not a program or library of a machine that we handle.
 * A zeroed image may be closed, and so may one that failed to open.
 */
bool image_open(struct image *image, const struct file *file, struct deltac_error *err);
/* Like image_open, but leaves `code` empty and accepts a separate debug file. */
bool image_open_headers(struct image *image, const struct file *file, struct deltac_error *err);
/*
 * Opens a core file. It has no sections, and of its segments there may be more than
 * LIMIT_HEADERS.
 */
bool image_open_core(struct image *image, const struct file *file, struct deltac_error *err);
void image_close(struct image *image);
/* Keeps only the headers, so that the file may be closed and opened again. */
void image_drop_caches(struct image *image);

/* A separate debug file keeps the section headers of the code but none of its bytes. */
bool image_is_debug_file(const struct image *image);

static inline bool section_is_code(const Elf64_Shdr *section)
{
	const uint64_t flags = SHF_ALLOC | SHF_EXECINSTR;

	return (section->sh_flags & flags) == flags && section->sh_size;
}

static inline bool segment_is_code(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_filesz;
}

/*
 * Like elf_begin. libelf takes no offset into a file, so an embedded image is read into *bytes,
 * which the caller frees after elf_end.
 */
Elf *libelf_begin(const struct file *file, Elf_Cmd command, void **bytes);
/*
 * A libelf handle on the file, or NULL if libelf refuses it. The first call opens it, so two
 * threads must not call this at once.
 */
Elf *image_elf(const struct image *image);
/* The file's canonical path, or NULL for a memfd or a deleted file. It too is found only once. */
const char *image_real_path(const struct image *image);

/* Sections count from 1. Returns NULL past the last. */
static inline const Elf64_Shdr *image_section_at(const struct image *image, size_t index)
{
	return index < image->section_count ? &image->sections[index] : NULL;
}

const char *image_section_name(const struct image *image, const Elf64_Shdr *section);
/* The first with that name and with contents in the file, or NULL. */
const Elf64_Shdr *image_section(const struct image *image, const char *name);
/* The first segment of that type, or NULL. */
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

/* Like file_read and file_read_vec, but with no system call for bytes that the image holds. */
bool image_read_at(const struct image *image, uint64_t file_off, void *to, size_t size,
		   struct deltac_error *err);
bool image_read_vec_at(const struct image *image, uint64_t file_off, uint64_t size, byte_vec *bytes,
		       struct deltac_error *err);

/*
 * Sets the file offset of an address. Returns the bytes left in its segment, or 0 if it has
 * none.
 */
uint64_t image_locate(const struct image *image, uint64_t vaddr, uint64_t *file_off);
/* Reads bytes that lie within one segment. False if the file has no such bytes. */
bool image_peek(const struct image *image, uint64_t vaddr, void *to, size_t size);
/* The same for bytes that may span adjacent segments. */
bool image_read_to(const struct image *image, uint64_t vaddr, uint8_t *to, size_t size,
		   struct deltac_error *err);
/* The same into `bytes`, whose contents it replaces. */
bool image_read(const struct image *image, struct range range, byte_vec *bytes,
		struct deltac_error *err);

/* The range of code that holds an address, or NULL. */
const struct range *image_code_at(const struct image *image, uint64_t vaddr);

/*
 * How many of these sorted ranges of code, from the first on, are best taken with one read of at
 * most max_bytes. The answer is at least 1.
 */
size_t image_ranges_per_read(const struct image *image, const struct range *ranges, size_t count,
			     uint64_t max_bytes);

struct build_id image_build_id(const struct image *image);

#endif
