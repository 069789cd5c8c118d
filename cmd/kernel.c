/* The operations of kernel.h, for a build with BPF. */
#include "kernel.h"

#include "load/inode_survey.h"
#include "loaded.h"
#include "validate/against_inodes.h"
#include "validate/against_maps.h"

const struct layout *kernel_layout_named(const char *name)
{
	return layout_by_name(name);
}

static struct registry *open_for(const struct options *options, enum pins_access access)
{
	struct registry *registry = malloc(sizeof(*registry));

	if (!registry)
		print_no_memory();
	else if (!open_registry(options, access, registry))
		kernel_close(&registry);
	return registry;
}

struct registry *kernel_open(const struct options *options)
{
	return open_for(options, PINS_READ);
}

void kernel_close(struct registry **registry)
{
	if (*registry)
		registry_close(*registry);
	free(*registry);
	*registry = NULL;
}

bool kernel_read_table(struct registry *registry, const char *name, struct table *table)
{
	struct loaded_file file;
	struct identity identity;
	struct deltac_error err;
	bool ok;

	if (!find_named(registry, name, &file, &err))
		return print_error(name, &err);
	identity = loaded_identity(&file);
	ok = registry_relock(registry, &err) && find_loaded(registry, &identity, &file, &err) &&
	     read_back(registry, &file, table, &err);
	pins_unlock(&registry->pins);
	return ok || print_error(name, &err);
}

bool kernel_compare(struct registry *registry, const struct blob *blob, struct verdict *verdict,
		    struct deltac_error *err)
{
	bool ok = registry_relock(registry, err) && verify_loaded(registry, blob, verdict, err);

	pins_unlock(&registry->pins);
	return ok && verify_inodes(registry, &blob->info.identity, verdict, err);
}

/* Removes the stale entries, unless it is a dry run, and lists the files of the others. */
static bool survey_inodes(const struct options *options, struct registry *registry, struct gc *gc,
			  u64_vec *keys, struct deltac_error *err)
{
	scoped(inode_survey_free) struct inode_survey survey = { 0 };
	bool ok = inode_survey_run(&survey, &registry->pins, err);

	gc->stale_inodes = survey.stale.len;
	if (ok && survey.stale.len && !options->dry_run && (ok = registry_relock(registry, err)))
		vec_each (record, &survey.stale)
			inodes_remove(inode_maps_of(&registry->pins, NULL), &record->key,
				      record->entry.check);
	pins_unlock(&registry->pins);
	vec_each (record, &survey.current)
		ok = ok && (vec_push(keys, record->entry.file) || fail_memory(err));
	vec_sort(keys, compare_u64);
	return ok;
}

bool kernel_list_for_gc(const struct options *options, struct registry **registry, struct gc *gc)
{
	scoped_free u64_vec with_inodes = { 0 };
	struct deltac_error err;

	if (geteuid() != 0 && !options_name_pins(options))
		return true;
	*registry = open_for(options, PINS_CHANGE);
	if (!*registry)
		return false;
	if (!survey_inodes(options, *registry, gc, &with_inodes, &err))
		return print_error((*registry)->pins.dir, &err);
	vec_each (file, &(*registry)->files)
		if (!strings_add(&gc->names, file->path) ||
		    !vec_push(&gc->candidates,
			      (struct gc_candidate){
				      .key = file->key,
				      .identity = loaded_identity(file),
				      .name = *vec_last(&gc->names),
				      .exists = vec_find(&with_inodes, &file->key, compare_u64),
				      .name_is_cut = file->path_is_cut,
			      }))
			return print_no_memory();
	return true;
}

bool kernel_unload_for_gc(struct registry *registry, struct gc *gc)
{
	scoped_free loaded_vec gone = { 0 };
	struct deltac_error err;
	bool ok;

	vec_each (candidate, &gc->candidates) {
		const struct loaded_file *file;

		if (candidate->exists || candidate->blob_path)
			continue;
		file = vec_find(&registry->files, &candidate->key, compare_u64);
		if (file && !vec_push(&gone, *file))
			return print_no_memory();
	}
	ok = !gone.len || registry_unload(registry, &gone, &err) ||
	     print_error(registry->pins.dir, &err);
	/* Another command may have unloaded or replaced some of them meanwhile. */
	vec_each (candidate, &gc->candidates)
		if (!candidate->blob_path && !(ok && vec_find(&gone, &candidate->key, compare_u64)))
			candidate->exists = true;
	return ok;
}
