#include "maps/session.h"

bool session_open(struct session *session, const struct pins_options *options, bool is_private,
		  struct deltac_error *err)
{
	struct pins_options chosen = *options;

	if (is_private && !options->layout)
		chosen.layout = &layout_native;
	return loader_open(&session->loader, &chosen, is_private ? PINS_PRIVATE : PINS_CREATE,
			   err) ||
	       fail_in(err, session->loader.registry.pins.dir);
}

void session_close(struct session *session)
{
	loader_close(&session->loader);
}

bool session_load(struct session *session, const struct blob *blob, const char *path,
		  struct deltac_error *err)
{
	struct loader *loader = &session->loader;
	struct load_job job;

	if (!loader_refresh(loader, NULL, err))
		return false;
	loader_describe(loader, &job, &blob->info, path);
	loader_lower(loader, &job, &blob->table);
	loader_add(loader, &job);
	loader_flush(loader);
	*err = job.err;
	return job.outcome != LOAD_FAILED;
}

bool session_bind(struct session *session, struct bpf_object *object, const struct map *processes,
		  struct deltac_error *err)
{
	if (!arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	return loader_refresh(&session->loader, arch_of_host(), err) &&
	       bind_object(object, &session->loader.registry.pins, processes, err);
}
