/* Fills a struct deltac_inode from an ELF file's program headers and digests. */
#include "load/inode_entry.h"

#include <deltac/native.h>

#include "elf/notes.h"
#include "pins/origin.h"
#include "process/procfs.h"
#include "runtimes/runtime.h"

bool inode_entry_identify(struct inode_probe *probe, const struct file *file, uint32_t page_offset,
			  struct inode_id *id, struct deltac_error *err)
{
	struct stat now;

	file_await_tick(file);
	if (!inode_probe_read(probe, file, id, err))
		return false;
	id->key.page_offset = page_offset;
	/* The wait was for the ctime that the file had when it was opened. */
	return (fstat(file->fd, &now) == 0 && is_same_version(&file->stat, &now)) ||
	       fail(err, DELTAC_MISMATCH, "it changed while it was read");
}

bool inode_entry_confirm(struct inode_probe *probe, const struct file *file,
			 const struct inode_id *id, struct deltac_error *err)
{
	struct inode_query now;

	if (!id->key.device)
		return true;
	if (!inode_probe_ask(probe, file, &now, err) || !file_check_unchanged(file, err))
		return false;
	if (!inode_id_is_unchanged(id, &now.id))
		return fail(err, DELTAC_MISMATCH, "it changed while it was read");
	return !now.is_mapped_writable ||
	       fail(err, DELTAC_UNSUITABLE,
		    "a process has mapped it shared and writable, so it can change unnoticed");
}

static void set_build_id(struct deltac_inode *entry, const struct image *image)
{
	struct build_id id = image_build_id(image);
	uint8_t notes[BUILD_ID_SEARCH_BYTES];

	entry->build_id = entry->build_id_address = 0;
	for (size_t i = 0; i < image->segment_count && id.size >= sizeof(entry->build_id); i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		size_t size = MIN(segment->p_filesz, sizeof(notes));
		const uint8_t *found;

		if (segment->p_type == PT_NOTE &&
		    image_peek(image, segment->p_vaddr, notes, size) &&
		    (found = memmem(notes, size, id.bytes, id.size))) {
			memcpy(&entry->build_id, found, sizeof(entry->build_id));
			entry->build_id_address = segment->p_vaddr + (found - notes);
			return;
		}
	}
}

void inode_entry_set_segments(struct deltac_inode *entry, const struct image *image, uint64_t base)
{
	struct deltac_segment *last = NULL;

	entry->page_shift = __builtin_ctz(getpagesize());
	entry->segment_count = 0;
	set_build_id(entry, image);
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		uint64_t offset = base + segment->p_offset;

		if (!segment_is_code(segment))
			continue;
		if (last && offset >= last->offset + last->size &&
		    segment->p_vaddr - offset == last->address - last->offset) {
			last->size = offset + segment->p_filesz - last->offset;
		} else if (entry->segment_count < DELTAC_MAX_SEGMENTS) {
			last = &entry->segments[entry->segment_count++];
			*last = (struct deltac_segment){ offset, segment->p_filesz,
							 segment->p_vaddr };
		} else {
			break;
		}
	}
}

bool inode_entry_describe(struct deltac_inode *entry, struct input *input,
			  struct deltac_error *warning, struct deltac_error *err)
{
	if (!input_add_digests(input, EXCERPT_DIGEST, err))
		return false;
	*entry = (struct deltac_inode){
		.file = file_key(&input->identity.id),
		.digest = input->identity.digest,
		.code_digest = identity_code_digests(&input->identity),
	};
	inode_entry_set_segments(entry, &input->binary.image, input->binary.image.file->base);
	if (runtime_find(&input->binary.image, &entry->runtime, warning))
		warning->code = DELTAC_OK;
	return true;
}

bool inode_entry_put_btrfs(struct inode_maps maps, const struct deltac_btrfs_offsets *offsets,
			   struct deltac_error *err)
{
	struct inode_record record = { .key.inode = DELTAC_BTRFS_MAGIC, .entry.btrfs = *offsets };

	return !offsets->root_at || inodes_put(maps, &record, err);
}

bool inode_entry_put(const struct registry *registry, const struct map *private,
		     struct inode_record *record, struct deltac_error *err)
{
	struct loaded_file file;

	if (!registry_find(registry, record->entry.file, &file) ||
	    !inode_matches(&record->entry, &file) || !loaded_serves(&file, &record->origin))
		return true;
	if (loaded_note_use(&file, &record->origin) && !registry_put(registry, &file, err))
		return false;
	record->entry.flags &= ~DELTAC_INODE_HAS_TABLE;
	record->entry.flags |= file.inner_bytes ? DELTAC_INODE_HAS_TABLE : 0;
	return inodes_put(inode_maps_of(&registry->pins, private), record, err);
}

/* The table is written in place, so its entry is taken away meanwhile. */
static bool write_vdso(const struct pins *pins, const struct lowered *table,
		       const struct deltac_inode *entry, bool only_if_absent,
		       struct deltac_error *err)
{
	scoped(map_entries_free) struct map_entries old = { 0 };
	const struct map *map = &pins->maps[MAP_VDSO];

	if (!map_read(map, &old, err))
		return false;
	((struct deltac_native_header *)old.values.at)->stamp = 0;
	if (memcmp(old.values.at, table->words.at, table->used_bytes) != 0) {
		if (inodes_have_vdso(pins)) {
			if (only_if_absent)
				return true;
			inodes_remove_vdso(pins);
			wait_for_readers();
		}
		layout_native.fill(table, NULL, old.values.at);
		if (!map_write(map, old.keys.at, old.values.at, old.count, err))
			return false;
	}
	return inodes_put(inode_maps_of(pins, NULL), &(struct inode_record){ .entry = *entry },
			  err);
}

bool inode_entry_put_vdso(struct loader *loader, const struct compile_options *options,
			  struct deltac_error *err)
{
	const struct compile_options how = { .no_infer = options->no_infer,
					     .threads = 1,
					     .debug = options->debug };
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	scoped(lowered_free) struct lowered lowered = { 0 };
	struct pins *pins = &loader->registry.pins;
	struct deltac_error ignored;
	struct deltac_inode entry;
	bool ok;

	if (!vdso_open(&file, err) || !input_open(&input, &file, err) ||
	    !compile(&input, &how, &blob, err) ||
	    !inode_entry_describe(&entry, &input, &ignored, err) ||
	    !layout_native.lower(&layout_native, &blob, &lowered, err))
		return false;
	if (lowered.entries > DELTAC_VDSO_CHUNKS)
		return fail(err, DELTAC_TOO_LARGE, "its table takes more than %u bytes",
			    DELTAC_VDSO_CHUNKS * DELTAC_NATIVE_CHUNK);
	if (!lowered.entries)
		return true;
	entry.flags = DELTAC_INODE_HAS_TABLE | DELTAC_INODE_IS_VDSO;
	ok = registry_relock_unlisted(&loader->registry, err) &&
	     (!pins->arch || !pins_have(pins, MAP_VDSO) ||
	      write_vdso(pins, &lowered, &entry, options->no_infer, err));
	pins_unlock(pins);
	return ok;
}
