/* Walks ELF notes, and finds a file's GNU build ID in them. */
#include "elf/notes.h"

#define NOTE_HEADER_BYTES 12

bool note_next(struct cursor *notes, uint64_t align, struct note *note)
{
	uint64_t owner_size = cursor_u32(notes), value_size = cursor_u32(notes);

	align = align == 8 ? 8 : 4;
	note->type = cursor_u32(notes);
	note->owner = cursor_cut(notes, owner_size);
	cursor_take(notes, -(NOTE_HEADER_BYTES + owner_size) % align);
	note->value = cursor_cut(notes, value_size);
	cursor_take(notes, MIN(-value_size % align, cursor_left(notes)));
	return !notes->failed;
}

bool note_is_from(const struct note *note, const char *owner)
{
	return cursor_left(&note->owner) == strlen(owner) + 1 &&
	       memcmp(note->owner.at, owner, strlen(owner) + 1) == 0;
}

bool notes_build_id(struct cursor notes, uint64_t align, struct build_id *id)
{
	for (struct note note; note_next(&notes, align, &note);) {
		if (note.type != NT_GNU_BUILD_ID || !note_is_from(&note, "GNU"))
			continue;
		id->size = MIN(cursor_left(&note.value), sizeof(id->bytes));
		memcpy(id->bytes, note.value.at, id->size);
		return true;
	}
	return false;
}

static bool find_build_id(const struct image *image, uint64_t file_off, uint64_t size,
			  uint64_t align, struct build_id *id)
{
	uint8_t notes[BUILD_ID_SEARCH_BYTES];
	struct deltac_error ignored;

	size = MIN(size, sizeof(notes));
	return image_read_at(image, file_off, notes, size, &ignored) &&
	       notes_build_id(cursor_over(notes, size), align, id);
}

struct build_id image_build_id(const struct image *image)
{
	const Elf64_Shdr *section = image_section(image, ".note.gnu.build-id");
	struct build_id id = { 0 };

	if (section &&
	    find_build_id(image, section->sh_offset, section->sh_size, section->sh_addralign, &id))
		return id;
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_NOTE &&
		    find_build_id(image, segment->p_offset, segment->p_filesz, segment->p_align,
				  &id))
			break;
	}
	return id;
}
