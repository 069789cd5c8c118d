/* Parses ELF notes, from a file or from memory. A note points into the caller's bytes. */
#ifndef ELF_NOTES_H
#define ELF_NOTES_H

#include "base/cursor.h"
#include "elf/image.h"

/* How much of a section or segment of notes is searched for the build ID. */
#define BUILD_ID_SEARCH_BYTES 4096

struct note {
	uint32_t type;
	struct cursor owner, value;
};

/*
 * Reads the next note. `align` is that of the section or segment. Returns false at the end, and
 * at a damaged note.
 */
bool note_next(struct cursor *notes, uint64_t align, struct note *note);
bool note_is_from(const struct note *note, const char *owner);

/* Finds NT_GNU_BUILD_ID among the notes, and cuts it if it is too long for *id. */
bool notes_build_id(struct cursor notes, uint64_t align, struct build_id *id);

#endif
