/* Makes each entry again from the file at its path, and compares the two. */
#include "validate/against_inodes.h"

#include <deltac/native.h>

#include "load/inode_entry.h"
#include "load/inode_survey.h"

static bool check_entry(struct inode_probe *probe, const struct inode_record *record,
			const struct loaded_file *loaded, struct verdict *verdict,
			struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	struct deltac_error ignored;
	struct deltac_inode fresh;

	verdict->inodes++;
	if (record->entry.check != deltac_inode_check(&record->key, &record->entry))
		return fail(err, DELTAC_CORRUPT, "its inode's entry is damaged: load it again");
	if (!inode_open_by_path(probe, record, &file))
		return true;
	if (!input_open(&input, &file, err) ||
	    !input_add_digests(&input,
			       (uint32_t)record->entry.code_digest ? ALL_DIGESTS : EXCERPT_DIGEST,
			       err) ||
	    !inode_entry_describe(&fresh, &input, &ignored, err))
		return false;
	verdict->checked_inodes++;
	/* The profiler enters only the digests that the blob has. */
	if (deltac_code_digests_match(record->entry.code_digest, fresh.code_digest))
		fresh.code_digest = record->entry.code_digest;
	fresh.state = record->entry.state;
	fresh.cookie = record->entry.cookie;
	fresh.flags = (record->entry.flags & ~DELTAC_INODE_HAS_TABLE) |
		      (loaded->inner_bytes ? DELTAC_INODE_HAS_TABLE : 0);
	return deltac_inode_check(&record->key, &fresh) == record->entry.check ||
	       fail(err, DELTAC_MISMATCH, "its inode's entry differs from the file: load it again");
}

bool verify_inodes(const struct registry *registry, const struct identity *identity,
		   struct verdict *verdict, struct deltac_error *err)
{
	scoped(inode_probe_close) struct inode_probe probe = { 0 };
	scoped(inode_vec_free) inode_vec records = { 0 };
	struct loaded_file loaded;

	verdict->has_inodes = pins_have(&registry->pins, MAP_INODES);
	if (!verdict->has_inodes || !registry_find(registry, file_key(&identity->id), &loaded))
		return true;
	if (!inodes_list(&registry->pins, &records, err))
		return false;
	inode_probe_from_pins(&probe, &registry->pins);
	vec_each (record, &records)
		if (record->entry.file == loaded.key &&
		    !check_entry(&probe, record, &loaded, verdict, err))
			return fail_in(err, record->path);
	return true;
}
