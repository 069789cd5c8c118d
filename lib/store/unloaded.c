/* Keeps the store's `unloaded` list, in the file format of paths.c. */
#include "store/unloaded.h"

void unloaded_read(struct path_list *list, const struct store *store)
{
	paths_read(list, store->trusted ? store->dir : "", &unloaded_file);
}

bool unloaded_record(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err)
{
	scoped(paths_free) struct path_list list = { 0 };

	if (!keys->len || !store->trusted || !*store->dir)
		return true;
	unloaded_read(&list, store);
	vec_each (key, keys)
		paths_add(&list, *key, pin_dir);
	return make_folders(store->dir, err) && paths_flush(&list, err);
}

struct selection {
	const char *pin_dir;
	const u64_vec *keys;
};

static bool is_selected(void *context, const struct path_entry *entry)
{
	const struct selection *selection = context;

	return strcmp(entry->path, selection->pin_dir) == 0 &&
	       (!selection->keys || vec_find(selection->keys, &entry->key, compare_u64));
}

bool unloaded_forget(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err)
{
	scoped(paths_free) struct path_list list = { 0 };

	unloaded_read(&list, store);
	return paths_drop(&list, is_selected, &(struct selection){ pin_dir, keys }, err);
}
