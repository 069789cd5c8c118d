/* Looks for each inode at its path first, and in the VMAs of all processes only if need be. */
#include "load/inode_survey.h"

#include "process/procfs.h"

void inode_survey_free(struct inode_survey *survey)
{
	inode_vec_free(&survey->current);
	inode_vec_free(&survey->stale);
}

static bool stands_for(const struct inode_record *record, const struct inode_id *id)
{
	return inode_id_is_unchanged(&(struct inode_id){ record->key, record->entry.state }, id);
}

bool inode_open_by_path(struct inode_probe *probe, const struct inode_record *record,
			struct file *file)
{
	scoped(strings_free) string_vec paths = { 0 };
	struct deltac_error ignored;
	struct inode_id id;

	inode_record_paths(record, &paths);
	vec_each (path, &paths) {
		bool is_open = file_open(file, *path, &ignored);

		file->path = record->path;
		if (is_open && inode_probe_read(probe, file, &id, &ignored) &&
		    stands_for(record, &id))
			return true;
		file_close(file);
	}
	return false;
}

struct search {
	struct inode_probe probe;
	inode_vec records; /* sorted by inode number */
	bool *is_current;
};

static void search_free(struct search *search)
{
	inode_probe_close(&search->probe);
	inode_vec_free(&search->records);
	free(search->is_current);
}

static void note_mapped(void *context, const struct file *file)
{
	struct search *search = context;
	struct deltac_error ignored;
	struct inode_id id;

	if (!inode_probe_read(&search->probe, file, &id, &ignored))
		return;
	for (size_t i = vec_count_up_to(&search->records, id.key.inode);
	     i-- && search->records.at[i].key.inode == id.key.inode;)
		search->is_current[i] |= stands_for(&search->records.at[i], &id);
}

bool inode_survey_run(struct inode_survey *survey, const struct pins *pins,
		      struct deltac_error *err)
{
	scoped(search_free) struct search search = { 0 };
	bool any_missing = false;

	if (!inodes_list(pins, &search.records, err))
		return false;
	inode_probe_from_pins(&search.probe, pins);
	vec_sort(&search.records, compare_u64);
	search.is_current = calloc(search.records.len + 1, sizeof(bool));
	if (!search.is_current)
		return fail_memory(err);
	for (size_t i = 0; i < search.records.len; i++) {
		scoped(file_close) struct file file = FILE_CLOSED;

		search.is_current[i] =
			inode_open_by_path(&search.probe, &search.records.at[i], &file);
		any_missing |= !search.is_current[i];
	}
	if (any_missing && !visit_mapped_files(note_mapped, &search, err))
		return false;
	/* Without the probe nothing is known, and every entry stays. */
	for (size_t i = 0; i < search.records.len; i++) {
		const struct inode_record *record = &search.records.at[i];
		bool stays = search.is_current[i] || search.probe.err.code;

		if (!inode_vec_add(stays ? &survey->current : &survey->stale, &record->key,
				   &record->entry, record->path))
			return fail_memory(err);
	}
	return true;
}
