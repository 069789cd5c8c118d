/* Compares a frame's tag with that of each inode in the pins. */
#include "names/late.h"

#include "base/clock.h"
#include "config.h"
#ifdef HAVE_BPF
#include "pins/inodes.h"
#endif

/* A file that is never loaded must not make us list the pins for each of its frames. */
#define REREAD_NS (NS_PER_SECOND / 4)

#ifdef HAVE_BPF
static bool read_segments(struct late_files *files, const struct pins_options *named,
			  struct deltac_error *err)
{
	const struct pins_options options = { .dir = named->dir, .layout = &layout_native };
	scoped(pins_close) struct pins pins = { 0 };
	scoped(inode_vec_free) inode_vec inodes = { 0 };

	files->segments.len = 0;
	if (!pins_open(&pins, &options, PINS_READ, err) || !inodes_list(&pins, &inodes, err))
		return false;
	vec_each (inode, &inodes) {
		const struct deltac_inode *entry = &inode->entry;
		struct tagged_segment tagged = { deltac_inode_tag(&inode->key, &entry->state),
						 entry->file,
						 .page_shift = entry->page_shift % 64 };

		for (size_t i = 0; i < MIN(entry->segment_count, DELTAC_MAX_SEGMENTS); i++) {
			tagged.segment = entry->segments[i];
			if (!vec_push(&files->segments, tagged))
				return fail_memory(err);
		}
	}
	return true;
}
#else
static bool read_segments(struct late_files *files, const struct pins_options *named,
			  struct deltac_error *err)
{
	(void)files, (void)named;
	return fail(err, DELTAC_UNSUITABLE, "this deltac was built without BPF");
}
#endif

/* With any other inode's tag, the file would begin at a random 64-bit address. */
static bool find(const struct late_files *files, uint64_t *key, uint64_t *address)
{
	vec_each (tagged, &files->segments) {
		uint64_t origin = *key - tagged->tag;
		uint64_t offset = *address - origin - tagged->segment.offset;

		if (offset < tagged->segment.size && origin % (1ULL << tagged->page_shift) == 0) {
			*key = tagged->file;
			*address = tagged->segment.address + offset;
			return true;
		}
	}
	return false;
}

bool late_files_resolve(struct late_files *files, const struct pins_options *pins, uint64_t *key,
			uint64_t *address, struct deltac_error *err)
{
	if (find(files, key, address))
		return true;
	if (!files->read_ns || clock_ns(CLOCK_MONOTONIC) - files->read_ns >= REREAD_NS) {
		bool ok = read_segments(files, pins, err);

		files->read_ns = clock_ns(CLOCK_MONOTONIC);
		if (!ok || find(files, key, address))
			return ok;
	}
	return fail(
		err, DELTAC_MISMATCH,
		"its file was not loaded when the stack was taken, and the pins do not have it now");
}
