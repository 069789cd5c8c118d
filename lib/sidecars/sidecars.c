/* Finds the sidecars of the host or of a container, and picks the one that matches a file. */
#include "sidecars/sidecars.h"

#include <glob.h>

static int compare_sidecars(const void *a, const void *b)
{
	int order = compare_u64(a, b);

	return order ? order
		     : strcmp(((const struct sidecar *)a)->path, ((const struct sidecar *)b)->path);
}

bool sidecars_find(sidecar_vec *sidecars, const uint64_t *only_key, struct deltac_error *err)
{
	scoped(globfree) glob_t found = { 0 };
	char pattern[PATH_MAX] = SIDECAR_DIR "/*/????????????????" BLOB_SUFFIX;

	if (only_key)
		path_format(pattern, SIDECAR_DIR "/*/" KEY_FORMAT BLOB_SUFFIX, *only_key);
	if (glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE)
		return fail_memory(err);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct sidecar sidecar = { strtoull(strrchr(found.gl_pathv[i], '/') + 1, NULL, 16),
					   NULL };

		if (!vec_push(sidecars, sidecar) ||
		    !(vec_last(sidecars)->path = strdup(found.gl_pathv[i])))
			return fail_memory(err);
	}
	vec_sort(sidecars, compare_sidecars);
	return true;
}

void sidecars_free(sidecar_vec *sidecars)
{
	vec_each (sidecar, sidecars)
		free(sidecar->path);
	vec_free(sidecars);
}

void sidecars_pick(const sidecar_vec *sidecars, struct input *input, warning_sink *warn,
		   struct stored *best)
{
	uint64_t key = file_key(&input->identity.id);

	for (size_t i = vec_count_up_to(sidecars, key); i-- && sidecars->at[i].key == key;) {
		const char *path = sidecars->at[i].path;

		if (sidecar_is_exposed(path))
			warn_about(warn, path,
				   "ignored: not trusted, since others can write to its folder");
		else
			stored_consider(path, MUST_TRUST, input, warn, best);
	}
}

void sidecars_pick_in_container(struct input *input, warning_sink *warn, struct stored *best)
{
	scoped(globfree) glob_t found = { 0 };
	char pattern[PATH_MAX];

	path_format(pattern, "/proc/self/fd/%d" SIDECAR_DIR "/*/" KEY_FORMAT BLOB_SUFFIX,
		    input->binary.image.file->root_fd, file_key(&input->identity.id));
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		stored_consider(strstr(found.gl_pathv[i], SIDECAR_DIR), IN_CONTAINER, input, warn,
				best);
}

bool sidecar_is_exposed(const char *path)
{
	char folder[PATH_MAX];

	return !path_format(folder, "%.*s", (int)(strrchr(path, '/') - path), path) ||
	       others_can_write(folder);
}
