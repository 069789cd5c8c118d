/*
 * Allocates the slots of unwind_info_array, in which the OpenTelemetry layouts keep
 * the rules of all files. Equal rules share a slot, and a slot of zeros is free. A
 * struct slots owns a copy of the array, and is valid while the pins stay locked.
 */
#ifndef PINS_SLOTS_H
#define PINS_SLOTS_H

#include "layout/layout.h"

struct slot_bitmap {
	uint64_t words[MAX_RULE_SLOTS / 64];
};

struct slots {
	const struct map *map;
	struct map_entries array; /* as the kernel has it, or will after slots_write */
	struct intern known;	  /* the records in it */
	VEC(uint16_t) slot_of;	  /* for each known record */
	size_t used, next_free;
	u32_vec unwritten;
};

/* A zeroed value may be freed. */
bool slots_read(struct slots *slots, const struct map *map, struct deltac_error *err);
void slots_free(struct slots *slots);

/* Sets a slot number for each of a file's records. If they do not all fit, takes no slot. */
bool slots_claim(struct slots *slots, const struct intern *infos, uint16_t *slot_numbers,
		 struct deltac_error *err);
bool slots_write(struct slots *slots, struct deltac_error *err);

/* Frees every slot but those in keep. No reader may still hold one of them. */
bool slots_release(struct slots *slots, const struct slot_bitmap *keep, struct deltac_error *err);

static inline void slot_bitmap_add(struct slot_bitmap *bitmap, const uint16_t *slots, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bitmap->words[slots[i] / 64] |= 1ULL << slots[i] % 64;
}

#endif
