/* The CIEs and FDEs of one section: libdw finds them, and we decode their headers. */
#ifndef EHFRAME_RECORDS_H
#define EHFRAME_RECORDS_H

#include "base/cursor.h"
#include "elf/frames.h"

struct cie {
	uint64_t offset; /* in the section; first, since it is the search key */
	uint64_t code_align;
	int64_t data_align;
	uint64_t ra_column;
	struct cursor program;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal;
	bool usable;
};

struct fde {
	uint64_t start;
	uint32_t size;
	uint32_t cie;	      /* an index in cies */
	uint32_t program_off; /* in the section */
	uint32_t program_size;
};

/* Records that had to be left out. The others are unaffected. */
struct record_faults {
	size_t count;
	size_t first_offset; /* in the section */
	const char *first_cause;
};

void record_fault(struct record_faults *faults, size_t offset, const char *cause);

struct records {
	const struct frame_section *section;
	VEC(struct cie) cies;
	/* Sorted and apart, each inside the file's code. */
	VEC(struct fde) fdes;
	struct record_faults faults;
};

/* A zeroed value may be freed, and one that failed to fill. */
bool records_find(struct records *records, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err);
void records_free(struct records *records);

static inline uint64_t records_vaddr_of(const struct records *records, const uint8_t *at)
{
	return records->section->vaddr + (at - records->section->bytes.at);
}

#endif
