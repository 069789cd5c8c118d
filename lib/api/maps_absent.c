/* Under --disable-bpf the library keeps its symbols, and no handle for maps can be opened. */
#include "api/api.h"

static int refuse(struct deltac_error *err)
{
	ENSURE_ERROR(err);
	return result_of(
		fail(err, DELTAC_INVALID, "this libdeltac was built without BPF (--disable-bpf)"));
}

struct deltac_maps *deltac_maps_open(const struct deltac_maps_options *options,
				     struct deltac_error *err)
{
	(void)options;
	refuse(err);
	return NULL;
}

void deltac_maps_close(struct deltac_maps *maps)
{
	(void)maps;
}

int deltac_maps_load(struct deltac_maps *maps, const struct deltac_blob *blob,
		     struct deltac_error *err)
{
	(void)maps, (void)blob;
	return refuse(err);
}

int deltac_maps_unload(struct deltac_maps *maps, __u64 id, struct deltac_error *err)
{
	(void)maps, (void)id;
	return refuse(err);
}

int deltac_maps_bind(struct deltac_maps *maps, struct bpf_object *object, struct deltac_error *err)
{
	(void)maps, (void)object;
	return refuse(err);
}

int deltac_maps_load_file(struct deltac_maps *maps, const char *elf_path, struct deltac_error *err)
{
	(void)maps, (void)elf_path;
	return refuse(err);
}

int deltac_maps_add_process(struct deltac_maps *maps, int pid, struct deltac_error *err)
{
	(void)maps, (void)pid;
	return refuse(err);
}

void deltac_maps_remove_process(struct deltac_maps *maps, int pid)
{
	(void)maps, (void)pid;
}
