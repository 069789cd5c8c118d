/*
 * The consumer of a BPF ring buffer. libbpf's maps all the data twice, so that any record is in one
 * piece, and so doubles the ring's part of the resident set. This one knows how large records get.
 */
#ifndef PROFILE_RECORD_RING_H
#define PROFILE_RECORD_RING_H

#include "base/error.h"

/* A zeroed value may be closed. It does not own the map's descriptor. */
struct record_ring {
	uint64_t *consumed;	  /* positions count bytes, and never wrap */
	const uint64_t *produced; /* the data follows its page */
	size_t bytes, mapped_bytes;
};

bool record_ring_open(struct record_ring *ring, int map_fd, size_t bytes, size_t max_record_bytes,
		      struct deltac_error *err);
void record_ring_close(struct record_ring *ring);

/* Passes on each record that is complete. Stops, and returns false, after one for which `take`
 * does. */
bool record_ring_consume(const struct record_ring *ring,
			 bool (*take)(void *context, const void *record, size_t size),
			 void *context);

#endif
