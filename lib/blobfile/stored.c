/* Reads blob files, checks that they can be trusted, and matches them with ELF files. */
#include "blobfile/stored.h"

#include <dirent.h>
#include <stdio.h>

/* The mode of a blob from deltac 0.1.0 has no meaning. */
#define FIRST_PERMANENT_REVISION 2

static int is_blob_name(const struct dirent *entry)
{
	return strspn(entry->d_name, "0123456789abcdef") == 16 &&
	       strcmp(entry->d_name + 16, BLOB_SUFFIX) == 0;
}

bool list_blobs(const char *dir, string_vec *paths, struct deltac_error *err)
{
	scoped_free struct dirent **entries = NULL;
	int count = scandir(dir, &entries, is_blob_name, alphasort);
	char path[PATH_MAX];
	bool ok = true;

	if (count < 0)
		return errno == ENOENT || fail_errno(err, "cannot list %s", dir);
	for (int i = 0; i < count; i++) {
		ok = ok && path_format(path, "%s/%s", dir, entries[i]->d_name) &&
		     strings_add(paths, path);
		free(entries[i]);
	}
	return ok || fail_errno(err, "cannot list %s", dir);
}

void stored_free(struct stored *stored)
{
	vec_free(&stored->bytes);
}

static bool read_open(struct stored *stored, const struct file *file, bool must_trust,
		      struct deltac_error *err)
{
	if (must_trust && geteuid() == 0 && open_to_others(&file->stat))
		return fail(err, DELTAC_MISMATCH, "not trusted, since others can write to it");
	snprintf(stored->path, sizeof(stored->path), "%s", file->path);
	if (!blob_read_bytes(file, &stored->bytes, err) ||
	    !blob_decode_info(&stored->bytes, &stored->info, err))
		return false;
	stored->is_public = file->stat.st_mode & S_IROTH;
	stored->is_permanent = mode_is_permanent(file->stat.st_mode) &&
			       stored->info.revision >= FIRST_PERMANENT_REVISION;
	return true;
}

bool stored_read(struct stored *stored, const char *path, bool must_trust, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;

	return file_open(&file, path, err) && read_open(stored, &file, must_trust, err);
}

static bool read_candidate(struct stored *stored, const char *path, enum provenance provenance,
			   const struct input *input, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	uid_t writer;

	if (provenance != IN_CONTAINER)
		return stored_read(stored, path, provenance == MUST_TRUST, err);
	if (!file_open_in_root(&file, input->binary.image.file->root_fd, path, err) ||
	    !read_open(stored, &file, false, err))
		return false;
	stored->info.is_untrusted = true;
	/* The inode may be the host's too, so only who could write it may speak for it. */
	writer = sole_writer(&file);
	return !writer || writer == input->binary.image.file->stat.st_uid ||
	       fail(err, DELTAC_MISMATCH, "not trusted, since others can write to it");
}

static uint32_t rank_of(const struct stored *stored)
{
	return blob_rank(stored->info.sources, stored->info.revision);
}

void stored_consider(const char *path, enum provenance provenance, struct input *input,
		     warning_sink *warn, struct stored *best)
{
	scoped(stored_free) struct stored candidate;
	struct deltac_error err;

	candidate.bytes = (byte_vec){ 0 };
	candidate.is_watched = false;
	if (!read_candidate(&candidate, path, provenance, input, &err)) {
		/* A store's owner keeps the blobs of private files from others. */
		if (err.sys_errno != ENOENT && err.sys_errno != ENOTDIR && err.sys_errno != EACCES)
			warn_about(warn, path, "ignored: %s", err.cause);
	} else if ((!best->bytes.len || rank_of(&candidate) > rank_of(best)) &&
		   candidate.info.arch == input->binary.image.arch &&
		   input_check_match(input, &candidate.info.identity, &err)) {
		stored_free(best);
		*best = candidate;
		candidate.bytes = (byte_vec){ 0 };
	}
}

bool file_identify(const struct file *file, struct identity *identity, struct deltac_error *err)
{
	scoped(image_close) struct image image = { 0 };
	scoped(input_close) struct input input = { 0 };

	if (!image_open(&image, file, err))
		return false;
	*identity = (struct identity){ .build_id = image_build_id(&image) };
	if (!identity->build_id.size && input_open(&input, file, err) &&
	    input_add_digests(&input, ALL_DIGESTS, err))
		*identity = input.identity;
	return file_id_of(file, &identity->id, err);
}

bool file_has_identity(const struct file *file, const struct identity *identity,
		       struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	struct identity own;

	if (identity->digest || identity_code_digests(identity))
		return input_open(&input, file, err) && input_check_match(&input, identity, err);
	return file_identify(file, &own, err) &&
	       ((memcmp(&own.id, &identity->id, sizeof(own.id)) == 0 &&
		 (!identity->build_id.size ||
		  memcmp(&own.build_id, &identity->build_id, sizeof(own.build_id)) == 0)) ||
		fail(err, DELTAC_MISMATCH, "its ID or its build ID differs"));
}

bool file_may_have_identity(const char *path, const struct identity *identity)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error err = { 0 };

	if (file_open(&file, path, &err) &&
	    (file_is_blob(&file) ? stored_read(&stored, path, false, &err) &&
					   identity_matches(&stored.info.identity, identity)
				 : file_has_identity(&file, identity, &err)))
		return true;
	return err.code == DELTAC_SYSTEM && err.sys_errno != ENOENT && err.sys_errno != ENOTDIR;
}
