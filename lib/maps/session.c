#include "maps/session.h"

bool session_open(struct session *session, const struct pins_options *options, bool is_private,
		  struct deltac_error *err)
{
	const struct pins *pins = &session->loader.registry.pins;
	bool ok;

	*session = (struct session){ .options = *options, .is_private = is_private };
	if (is_private && !options->layout)
		session->options.layout = &layout_native;
	ok = loader_open(&session->loader, &session->options,
			 is_private ? PINS_PRIVATE : PINS_CREATE, err);
	session->options.dir = memcpy(session->dir, pins->dir, sizeof(session->dir));
	session_leave(session);
	return ok || fail_in(err, session->dir);
}

void session_close(struct session *session)
{
	loader_close(&session->loader);
}

struct loader *session_enter(struct session *session, struct deltac_error *err)
{
	struct loader *loader = &session->loader;

	if (session->is_private)
		loader->had_maps = loader->registry.pins.arch;
	else if (!loader_open(loader, &session->options, PINS_CREATE, err))
		return NULL;
	return loader;
}

void session_leave(struct session *session)
{
	if (session->is_private)
		return;
	loader_close(&session->loader);
	session->loader = (struct loader){ 0 };
}

bool session_load(struct session *session, const struct blob *blob, const char *path,
		  struct deltac_error *err)
{
	struct loader *loader = session_enter(session, err);
	struct load_job job = { .outcome = LOAD_FAILED };

	if (loader) {
		loader_describe(loader, &job, &blob->info, path, false);
		loader_lower(loader, &job, &blob->table);
		loader_add(loader, &job);
		loader_flush(loader);
		*err = job.err;
	}
	session_leave(session);
	return job.outcome != LOAD_FAILED;
}

bool session_bind(struct session *session, struct bpf_object *object, const struct map *processes,
		  struct deltac_error *err)
{
	struct loader *loader = session_enter(session, err);
	bool ok = loader &&
		  (arch_of_host() ||
		   fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled")) &&
		  (loader->registry.pins.arch ||
		   registry_create(&loader->registry, arch_of_host(), err)) &&
		  bind_object(object, &loader->registry.pins, processes, err);

	session_leave(session);
	return ok;
}
