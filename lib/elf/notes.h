/* ELF notes, wherever their bytes come from. */
#ifndef ELF_NOTES_H
#define ELF_NOTES_H

#include "base/cursor.h"
#include "elf/image.h"

struct note {
	uint32_t type;
	struct cursor owner, value;
};

/* align is that of the section or segment. False at the end, or at a damaged note. */
bool note_next(struct cursor *notes, uint64_t align, struct note *note);
bool note_is_from(const struct note *note, const char *owner);

bool notes_build_id(struct cursor notes, uint64_t align, struct build_id *id);

#endif
