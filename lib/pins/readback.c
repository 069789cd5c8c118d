/* Checks a file's identity against the registry, and asks the layout for its rows. */
#include "pins/readback.h"

bool find_loaded(const struct registry *registry, const struct identity *identity,
		 struct loaded_file *file, struct deltac_error *err)
{
	struct identity loaded;

	if (!registry_find(registry, file_key(&identity->id), file))
		return fail(err, DELTAC_MISMATCH, "not loaded in %.400s", registry->pins.dir);
	loaded = loaded_identity(file);
	return identity_matches(identity, &loaded) ||
	       fail(err, DELTAC_MISMATCH,
		    "not loaded: its ID is loaded for another file, %.300s, whose digest differs",
		    file->path);
}

bool read_back(const struct registry *registry, const struct loaded_file *file, struct table *table,
	       struct deltac_error *err)
{
	const struct pins *pins = &registry->pins;

	table_init(table, pins->arch);
	return (!file->inner_bytes || pins->layout->read_back(pins->layout, pins->maps, file->key,
							      file->outer, table, err)) &&
	       table_finish(table, err);
}
