/* Copies of user stacks, put together from the pages that the BPF program sends. */
#ifndef PROFILE_STACK_COPY_H
#define PROFILE_STACK_COPY_H

#include "base/vec.h"
#include "profile/records.h"

/* Shared by all the copies in which it was unchanged. */
struct stack_page {
	size_t references;
	uint8_t bytes[STACK_PAGE_BYTES];
};

struct placed_page {
	uint64_t address; /* first, since it is the search key */
	struct stack_page *page;
};

typedef VEC(struct placed_page) stack_copy;

/* Our side of one scratch slot of the BPF program, whose records arrive in order. */
struct sent_pages {
	uint64_t time_ns; /* of the sample that `copy` is for */
	stack_copy copy;
	struct stack_page *last_sent[PAGE_SLOTS];
};

/* A zeroed value is empty. */
struct page_cache {
	VEC(struct sent_pages *) by_slot; /* NULL until the scratch slot sends a page */
};

void page_cache_free(struct page_cache *cache);

/* Takes a RECORD_PAGE or RECORD_SAME_PAGE. False without memory. */
bool page_cache_add(struct page_cache *cache, const struct page_record *record);
/* Hands over the copy that was sent ahead of a sample, sorted. It may be empty. */
stack_copy page_cache_take(struct page_cache *cache, const struct sample_header *sample);

void stack_copy_free(stack_copy *copy);
/* A reader for struct walker. */
bool stack_copy_read(void *copy, uint64_t address, void *to, size_t size);

#endif
