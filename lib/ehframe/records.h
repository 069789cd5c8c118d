/*
 * The CIEs and FDEs of one section, with their augmentations and address ranges decoded. The
 * records point into the section's bytes, which must outlive them.
 */
#ifndef EHFRAME_RECORDS_H
#define EHFRAME_RECORDS_H

#include "base/cursor.h"
#include "elf/frames.h"

struct cie {
	uint64_t offset; /* in the section; must be first, as the key of a binary search */
	uint64_t code_align;
	int64_t data_align;
	uint64_t ra_column;
	struct cursor program;	  /* the initial instructions */
	uint8_t pointer_encoding; /* DW_EH_PE_*, for the addresses in its FDEs */
	bool has_augmentation_data;
	bool is_signal; /* the augmentation has "S" */
	bool usable;	/* false if it is damaged, or its augmentation cannot be read */
};

struct fde {
	uint64_t start;
	uint32_t size;
	uint32_t cie;	      /* an index in cies */
	uint32_t program_off; /* of its instructions, in the section */
	uint32_t program_size;
};

typedef VEC(struct fde) fde_vec;

/* How toolchains begin an FDE in .eh_frame. The host is little-endian, as the file is. */
struct usual_header {
	uint32_t length, to_cie;
	int32_t start, size;
	uint8_t augmentation_size;
} __attribute__((packed));

/* `sizes` has a bit for each size, and its last stands for all from 63 up. */
static inline bool fde_has_size_in(const struct fde *fde, uint64_t sizes)
{
	return sizes >> MIN(fde->size, 63) & 1;
}

/* The CIEs and FDEs that could not be used, summed up for one warning. */
struct record_faults {
	size_t count;
	size_t first_offset; /* in the section */
	const char *first_cause;
};

/* Counts a fault. `cause` is not copied, so it must be a static string. */
void record_fault(struct record_faults *faults, size_t offset, const char *cause);

struct records {
	const struct frame_section *section;
	VEC(struct cie) cies;
	/* Sorted by address, without overlaps, and each inside the file's code. */
	fde_vec fdes;
	struct record_faults faults;
};

/* Fails only for lack of memory. The caller frees the records even then. */
bool records_find(struct records *records, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err);
void records_free(struct records *records);

/* Appends the range of code of each FDE in the section, in the order of records_find. */
bool records_list_ranges(const struct image *image, const struct frame_section *section,
			 range_vec *ranges, struct deltac_error *err);

/* The address of a byte of the section, which pc-relative pointers are measured from. */
static inline uint64_t records_vaddr_of(const struct records *records, const uint8_t *at)
{
	return records->section->vaddr + (at - records->section->bytes.at);
}

#endif
