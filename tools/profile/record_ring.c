/* Maps a ring buffer's pages: the consumer's position, the producer's, and the data. */
#include "profile/record_ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>

bool record_ring_open(struct record_ring *ring, int map_fd, size_t bytes, size_t max_record_bytes,
		      struct deltac_error *err)
{
	const size_t page = getpagesize();

	/* Past the end of the data, the kernel shows its start again. */
	*ring = (struct record_ring){ .bytes = bytes,
				      .mapped_bytes = page + bytes + max_record_bytes };
	ring->consumed = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
	ring->produced = mmap(NULL, ring->mapped_bytes, PROT_READ, MAP_SHARED, map_fd, (off_t)page);
	return (ring->consumed != MAP_FAILED && ring->produced != MAP_FAILED) ||
	       fail_errno(err, "cannot map the ring buffer");
}

void record_ring_close(struct record_ring *ring)
{
	if (ring->bytes && ring->consumed != MAP_FAILED)
		munmap(ring->consumed, getpagesize());
	if (ring->bytes && ring->produced != MAP_FAILED)
		munmap((void *)ring->produced, ring->mapped_bytes);
	ring->bytes = 0;
}

bool record_ring_consume(const struct record_ring *ring,
			 bool (*take)(void *context, const void *record, size_t size),
			 void *context)
{
	const uint8_t *data = (const uint8_t *)ring->produced + getpagesize();
	uint64_t at = *ring->consumed;
	bool goes_on = true;

	while (goes_on && at < __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE)) {
		const uint8_t *record = data + (at & (ring->bytes - 1));
		const uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		const uint32_t size = header & ~BPF_RINGBUF_DISCARD_BIT;

		if (header & BPF_RINGBUF_BUSY_BIT)
			break;
		if (!(header & BPF_RINGBUF_DISCARD_BIT))
			goes_on = take(context, record + BPF_RINGBUF_HDR_SZ, size);
		at += roundup(BPF_RINGBUF_HDR_SZ + size, 8);
		__atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
	}
	return goes_on;
}
