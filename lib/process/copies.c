/* Compares anonymous code with a file's executable segments, page by page. */
#include "process/copies.h"

#define BLOCK_BYTES (256U << 10)

struct comparison {
	struct space *space;
	const struct mapping *copy;
	struct object *object;
	const struct file *file;
	memory_reader *read;
	void *context;
};

/* Adds a region for each run of equal pages in `range`, which begins at file_off in the file. */
static bool compare_range(const struct comparison *c, struct range range, uint64_t file_off,
			  uint64_t bias)
{
	scoped_free uint8_t *ours = malloc(2UL * BLOCK_BYTES);
	struct region run = { range.start, range.start, bias, c->object, .is_copy = true };
	struct deltac_error ignored;

	for (uint64_t block = range.start, end; ours && block < range.end; block = end) {
		uint8_t *theirs = ours + BLOCK_BYTES;

		end = MIN(range.end, block - block % MIN_PAGE_BYTES + BLOCK_BYTES);
		if (!c->read(c->context, block, theirs, end - block) ||
		    !file_read(c->file, file_off + (block - range.start), ours, end - block,
			       &ignored))
			break;
		for (uint64_t at = block, next; at < end; at = next) {
			next = MIN(end, at - at % MIN_PAGE_BYTES + MIN_PAGE_BYTES);
			if (memcmp(ours + (at - block), theirs + (at - block), next - at) != 0) {
				if (run.start < run.end && !space_put(c->space, run))
					return false;
				run.start = next;
			}
			run.end = next;
		}
	}
	return ours && (run.start == run.end || space_put(c->space, run));
}

static bool try_bias(const struct comparison *c, uint64_t bias)
{
	const struct image *image = &c->object->image;

	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		uint64_t start = segment->p_vaddr + bias;
		struct range range = { MAX(start, c->copy->start),
				       MIN(start + segment->p_filesz, c->copy->end) };

		if (segment_is_code(segment) && range.start < range.end &&
		    !compare_range(c, range, segment->p_offset + (range.start - start), bias))
			return false;
	}
	return true;
}

bool copies_find(struct space *space, const struct mapping *copy, const struct mapping *follower,
		 struct object *object, memory_reader *read, void *context)
{
	struct comparison c = { space, copy, object, &object->file, read, context };
	scoped(file_close) struct file reopened = FILE_CLOSED;
	struct deltac_error ignored;

	if (object->file.fd < 0) {
		if (!object_reopen(object, &reopened, &ignored))
			return true;
		c.file = &reopened;
	}
	/* The follower's first page may hold the ends of several segments. */
	for (size_t i = 0; i < object->image.segment_count; i++)
		if (mapping_overlaps(follower, &object->image.segments[i]) &&
		    !try_bias(&c, mapping_bias(follower, &object->image.segments[i])))
			return false;
	return true;
}
