/*
 * An OCI image has index.json, which names manifests or further indexes by their digests; a
 * manifest names layers. `docker save` writes manifest.json, which names layers by their paths.
 */
#include "archive/manifest.h"

#include <string.h>

#include "archive/sniff.h"
#include "base/bounds.h"
#include "base/hash.h"

#define OCI_MARKER "oci-layout"
#define OCI_INDEX "index.json"
#define DOCKER_MANIFEST "manifest.json"

#define scoped_json __attribute__((cleanup(json_decrefp)))

struct check {
	const struct listing *listing; /* NULL for a folder */
	const char *marker;
	json_t *seen; /* by the name of an index or manifest: whether it has any part here */
	struct deltac_error *err;
};

static uint64_t hash_of(const char *path)
{
	return XXH3_64bits(path, strlen(path));
}

void listing_free(struct listing *listing)
{
	intern_free(&listing->paths);
	json_decref(listing->documents);
	strings_free(&listing->markers);
}

bool name_is_image_marker(const char *path)
{
	return strcmp(basename(path), OCI_MARKER) == 0 ||
	       strcmp(basename(path), DOCKER_MANIFEST) == 0;
}

static bool may_be_manifest(const char *path, struct stream *data)
{
	return (strcmp(basename(path), OCI_INDEX) == 0 ||
		strcmp(basename(path), DOCKER_MANIFEST) == 0 || digest_in_name(path)) &&
	       stream_peek(data, 1) && data->len && *data->at && strchr("{[ \t\r\n", *data->at) &&
	       stream_peek(data, LIMIT_MANIFEST_BYTES + 1) && data->len <= LIMIT_MANIFEST_BYTES;
}

static bool lists_parts(const json_t *document)
{
	return json_object_get(document, "manifests") || json_object_get(document, "layers") ||
	       json_object_get(json_array_get(document, 0), "Layers");
}

bool listing_add(struct listing *listing, const char *path, struct stream *data,
		 struct deltac_error *err)
{
	scoped_json json_t *document = NULL;
	uint32_t known = listing->paths.count;

	if (intern_add(&listing->paths, &(uint64_t){ hash_of(path) }) == INTERN_NONE ||
	    (listing->paths.count > known && name_is_image_marker(path) &&
	     strnlen(path, PATH_MAX) < PATH_MAX && !strings_add(&listing->markers, path)))
		return fail_memory(err);
	if (!data || !may_be_manifest(path, data))
		return !data || !data->has_failed;
	document = json_loadb((const char *)data->at, data->len, JSON_ALLOW_NUL, NULL);
	if (!lists_parts(document))
		return true;
	listing->document_bytes += data->len;
	if (listing->document_bytes > LIMIT_ALL_MANIFEST_BYTES)
		return fail(err, DELTAC_TOO_LARGE, "its manifests are past the limit of %u MiB",
			    LIMIT_ALL_MANIFEST_BYTES >> 20);
	listing->documents = listing->documents ?: json_object();
	return json_object_set_nocheck(listing->documents, path, document) == 0 || fail_memory(err);
}

/* `name` is relative to the image. `path` is a buffer of PATH_MAX bytes. */
static bool locate(const struct check *c, const char *name, char *path)
{
	return path_format(path, "%.*s%s", (int)(basename(c->marker) - c->marker), c->marker,
			   plain_path(name));
}

static bool has(const struct check *c, const char *name)
{
	char path[PATH_MAX];

	if (!locate(c, name, path))
		return false;
	return c->listing ? intern_find(&c->listing->paths, &(uint64_t){ hash_of(path) }) !=
				    INTERN_NONE
			  : access(path, F_OK) == 0;
}

/* Returns a new reference, or NULL. */
static json_t *read_document(const struct check *c, const char *name)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped_free byte_vec text = { 0 };
	struct deltac_error ignored;
	char path[PATH_MAX];

	if (!locate(c, name, path))
		return NULL;
	if (c->listing)
		return json_incref(json_object_get(c->listing->documents, path));
	if (!file_open(&file, path, &ignored) || file.stat.st_size > LIMIT_MANIFEST_BYTES ||
	    !file_read_vec(&file, 0, file.stat.st_size, &text, &ignored))
		return NULL;
	return json_loadb((const char *)text.at, text.len, JSON_ALLOW_NUL, NULL);
}

static bool fail_as_missing(const struct check *c, const char *kind, const char *name)
{
	return fail(c->err, DELTAC_TRUNCATED, "the image's %s %s is missing", kind, name);
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

struct blob_name {
	char text[192];
};

/* A descriptor's digest ALGORITHM:HEX names the file blobs/ALGORITHM/HEX. */
static struct blob_name name_of(const json_t *descriptor)
{
	const char *digest = text_of(descriptor, "digest"), *colon = strchrnul(digest, ':');
	struct blob_name name;

	snprintf(name.text, sizeof(name.text), "blobs/%.*s/%s", (int)(colon - digest), digest,
		 *colon ? colon + 1 : "(no digest)");
	return name;
}

/* Such a layer is to be fetched from elsewhere, or lies in the manifest itself. */
static bool may_be_left_out(const json_t *layer)
{
	const char *type = text_of(layer, "mediaType");

	return json_array_size(json_object_get(layer, "urls")) || json_object_get(layer, "data") ||
	       strstr(type, ".nondistributable.") || strstr(type, ".foreign.");
}

static bool check_layers(const struct check *c, const json_t *manifest, bool is_optional,
			 bool *is_here)
{
	const json_t *layer, *missing = NULL;
	size_t i;

	*is_here = !is_optional || has(c, name_of(json_object_get(manifest, "config")).text);
	json_array_foreach(json_object_get(manifest, "layers"), i, layer)
	{
		if (!missing && !may_be_left_out(layer) && !has(c, name_of(layer).text))
			missing = layer;
	}
	return !missing || !*is_here || fail_as_missing(c, "layer", name_of(missing).text);
}

/*
 * Checks an index or a manifest. An index below index.json lists all the platforms of an image,
 * but `docker save` writes only those that it has; the others lack their manifest or its config.
 */
static bool check_document(const struct check *c, const char *name, unsigned int depth,
			   bool *is_here)
{
	const json_t *seen = json_object_get(c->seen, name), *entries, *entry;
	scoped_json json_t *document = NULL;
	bool is_optional = depth > 1;
	size_t i;

	*is_here = json_is_true(seen);
	if (*is_here || (is_optional && (seen || !has(c, name))))
		return true;
	if (!has(c, name))
		return fail_as_missing(c, "manifest", name);
	if (depth > LIMIT_ARCHIVE_NESTING)
		return fail(c->err, DELTAC_TOO_LARGE, "past the limit of %u nested indexes",
			    LIMIT_ARCHIVE_NESTING);
	document = read_document(c, name);
	entries = json_object_get(document, "manifests");
	/* An index may also list things of other types. Their digests show any damage. */
	if (!depth && !entries)
		return fail(c->err, DELTAC_CORRUPT,
			    "the image's %s is damaged, or past the limit of %u MiB", name,
			    LIMIT_MANIFEST_BYTES >> 20);
	if (!entries && !check_layers(c, document, is_optional, is_here))
		return false;
	json_array_foreach(entries, i, entry)
	{
		bool is_entry_here;

		if (!check_document(c, name_of(entry).text, depth + 1, &is_entry_here))
			return false;
		*is_here |= is_entry_here;
	}
	json_object_set_new_nocheck(c->seen, name, json_boolean(*is_here));
	return *is_here || is_optional || !json_array_size(entries) ||
	       fail(c->err, DELTAC_TRUNCATED, "each platform in the image's index %s is missing",
		    name);
}

/* Other programs have a manifest.json too, in which this finds no layers. */
static bool check_docker_manifest(const struct check *c)
{
	scoped_json json_t *images = read_document(c, DOCKER_MANIFEST);
	const json_t *image, *layer;
	size_t i, k;

	json_array_foreach(images, i, image)
	{
		json_array_foreach(json_object_get(image, "Layers"), k, layer)
		{
			if (json_is_string(layer) && !has(c, json_string_value(layer)))
				return fail_as_missing(c, "layer", json_string_value(layer));
		}
	}
	return true;
}

static bool check_image(const struct listing *listing, const char *marker, struct deltac_error *err)
{
	scoped_json json_t *seen = json_object();
	const struct check c = { listing, marker, seen, err };
	bool is_oci = has(&c, OCI_MARKER), is_here;

	/* An image with both markers is checked once. */
	if (is_oci && strcmp(basename(marker), OCI_MARKER) != 0)
		return true;
	return (seen || fail_memory(err)) &&
	       (!is_oci || check_document(&c, OCI_INDEX, 0, &is_here)) && check_docker_manifest(&c);
}

bool image_check_listing(const struct listing *listing, struct deltac_error *err)
{
	vec_each (marker, &listing->markers)
		if (!check_image(listing, *marker, err))
			return false;
	return true;
}

bool image_check_folder(const char *marker, struct deltac_error *err)
{
	return check_image(NULL, marker, err);
}
