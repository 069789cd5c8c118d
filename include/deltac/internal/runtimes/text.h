/* SPDX-License-Identifier: MIT */
/*
 * Copies a frame's texts from the process into it->name, each part at most once. They are copied
 * during the walk, so a name stays right after its object has been freed or the process has ended.
 * Each function returns 1, or 0 if the text cannot be read; the part then stays unset.
 */
#ifndef DELTAC_RUNTIMES_TEXT_H
#define DELTAC_RUNTIMES_TEXT_H

#include <deltac/internal/runtimes/iter.h>

/* Where the next part goes, or NULL if there may not be room for it. */
DELTAC_INLINE void *deltac_next_part(struct deltac_name *name)
{
	__u64 used = name->words;

	DELTAC_OPAQUE(used);
	if (used > DELTAC_NAME_WORDS - DELTAC_MAX_SOURCE / 8)
		return 0;
	DELTAC_OPAQUE(used);
	return &name->data[used];
}

/* Makes a part of the bytes that have just been put at deltac_next_part. */
DELTAC_INLINE int deltac_end_part(struct deltac_name *name, __u64 part, __u64 size, __u32 flags)
{
	__u64 last = name->words + size / 8;

	DELTAC_OPAQUE(last);
	if (last < DELTAC_NAME_WORDS && size % 8)
		name->data[last] &= (1ULL << size % 8 * 8) - 1;
	DELTAC_OPAQUE(part);
	part %= DELTAC_PARTS;
	name->parts[part].size = size;
	name->parts[part].first_word = name->words;
	name->parts[part].flags = flags | DELTAC_TEXT_IS_SET;
	name->words += (size + 7) / 8;
	return 1;
}

/*
 * `size` is in bytes, and `flags` are 0 or a width from enum deltac_text_flag. A long source keeps
 * its end, and another part its start. Add the source last.
 */
DELTAC_GLOBAL int deltac_add_text(struct deltac_iter *it, __u32 part, __u64 address, __u64 size,
				  __u32 flags)
{
	void *to = it ? deltac_next_part(&it->name) : 0;

	if (!to)
		return 0;
	if (part == DELTAC_SOURCE && size > DELTAC_MAX_SOURCE) {
		address += size - DELTAC_MAX_SOURCE;
		size = DELTAC_MAX_SOURCE;
		flags |= DELTAC_TEXT_LACKS_START;
	} else if (part != DELTAC_SOURCE && size > DELTAC_MAX_TEXT) {
		size = DELTAC_MAX_TEXT;
		flags |= DELTAC_TEXT_LACKS_END;
	}
	return !deltac_note_unread(it, address,
				   deltac_fetch_within(it, to, size, DELTAC_MAX_SOURCE, address)) &&
	       deltac_end_part(&it->name, part, size, flags);
}

/* Copies at most `room` bytes, up to a NUL. Returns their number, the NUL included; or 0 or less.
 */
#ifdef __bpf__
#define deltac_fetch_string(it, to, room, address) \
	bpf_probe_read_user_str(to, room, (const void *)(address))
#else
static inline long deltac_fetch_string(struct deltac_iter *it, void *to, long room, __u64 address)
{
	char *text = to;
	long size = 0;

	do
		if (deltac_fetch(it, text + size, 1, address + size))
			return 0;
	while (text[size++] && size < room);
	return size;
}
#endif

/* The same for a text that ends in a NUL. A long one keeps its start. */
DELTAC_GLOBAL int deltac_add_string(struct deltac_iter *it, __u32 part, __u64 address)
{
	void *to = it ? deltac_next_part(&it->name) : 0;
	const long room = part == DELTAC_SOURCE ? DELTAC_MAX_SOURCE : DELTAC_MAX_TEXT;
	const long size = to ? deltac_fetch_string(it, to, room, address) : 0;

	return it && !deltac_note_unread(it, address, size <= 0) &&
	       deltac_end_part(&it->name, part, size - 1, size == room ? DELTAC_TEXT_LACKS_END : 0);
}

#endif
