/* Finds the loaded file that a command-line argument names. */
#include "loaded.h"

bool open_registry(const struct options *options, enum pins_access access,
		   struct registry *registry)
{
	struct deltac_error err;
	bool ok = registry_open(registry, &options->pins, access, &err);

	pins_unlock(&registry->pins);
	return ok || print_error(registry->pins.dir, &err);
}

/* Of a blob or an ELF file, without compiling it. */
static bool read_identity(const char *path, struct identity *identity, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored stored = { 0 };

	if (!file_open(&file, path, err))
		return false;
	if (file_is_blob(&file)) {
		if (!stored_read(&stored, path, false, err))
			return false;
		*identity = stored.info.identity;
		return true;
	}
	if (!target_open_input(&input, &file, err) || !input_add_digests(&input, ALL_DIGESTS, err))
		return false;
	*identity = input.identity;
	return true;
}

bool find_named(const struct registry *registry, const char *name, struct loaded_file *file,
		struct deltac_error *err)
{
	struct identity identity;
	uint64_t key;

	if (read_identity(name, &identity, err))
		return find_loaded(registry, &identity, file, err);
	if (err->sys_errno != ENOENT)
		return false;
	if (file_key_parse(name, &key))
		return registry_find(registry, key, file) ||
		       fail(err, DELTAC_MISMATCH, "not loaded in %.400s", registry->pins.dir);
	vec_each (loaded, &registry->files) {
		if (strcmp(loaded->path, name) == 0) {
			*file = *loaded;
			return true;
		}
	}
	return false;
}
