/* Tries the places where a debug file may be, in the order that docs/rules.md lists. */
#include "elf/debugfile.h"

#include <libgen.h>
#include <stdarg.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/text.h"
#include "elf/code_layout.h"

#define STANDARD_DIR "/usr/lib/debug"
#define CRC_CHUNK_BYTES (256U << 10)

struct finder {
	struct debug_file *found;
	const struct image *binary;
	const struct debug_search *search;
	const Elf64_Shdr *(*pick)(const struct image *);
	warning_sink *warn;
	struct build_id build_id;
	struct debug_link link;
	bool in_container; /* resolve paths under the root of the binary's container */
};

/* .gnu_debuglink holds a file name, padding to 4 bytes, and the debug file's CRC-32. */
struct debug_link debug_link_of(const struct image *binary)
{
	struct debug_link link = { "", 0 };
	const Elf64_Shdr *section = image_section(binary, ".gnu_debuglink");
	uint8_t bytes[NAME_MAX + 9];
	struct deltac_error ignored;
	const char *name;
	struct cursor c;

	if (!section || section->sh_size > sizeof(bytes) ||
	    !image_read_at(binary, section->sh_offset, bytes, section->sh_size, &ignored))
		return link;
	c = cursor_over(bytes, section->sh_size);
	name = cursor_string(&c);
	cursor_take(&c, -(strlen(name) + 1) % 4);
	link.crc = cursor_u32(&c);
	if (!c.failed && !strchr(name, '/'))
		snprintf(link.name, sizeof(link.name), "%.255s", name);
	return link;
}

bool debug_file_crc(const struct file *file, uint32_t *crc)
{
	scoped_free byte_vec chunk = { 0 };
	uint64_t size = file_size(file);
	struct deltac_error ignored;

	*crc = 0;
	for (uint64_t at = 0; at < size; at += chunk.len) {
		if (!file_read_vec(file, at, MIN(size - at, CRC_CHUNK_BYTES), &chunk, &ignored))
			return false;
		*crc = crc32(*crc, chunk.at, chunk.len);
	}
	return true;
}

/* Build IDs decide if both files have one. Otherwise the CRC in .gnu_debuglink does. */
static bool matches_binary(const struct finder *f, struct deltac_error *err)
{
	struct build_id theirs = image_build_id(&f->found->image);
	uint32_t crc;

	if (f->found->image.arch != f->binary->arch)
		return fail(err, DELTAC_MISMATCH, "it is for another machine");
	if (f->build_id.size && theirs.size)
		return memcmp(&theirs, &f->build_id, sizeof(theirs)) == 0 ||
		       fail(err, DELTAC_MISMATCH, "its build ID does not match");
	return (*f->link.name && debug_file_crc(&f->found->file, &crc) && crc == f->link.crc) ||
	       fail(err, DELTAC_MISMATCH, "its CRC does not match the .gnu_debuglink");
}

static bool fits_binary(const struct finder *f, struct deltac_error *err)
{
	const struct code_layout layout = code_layout_of(&f->found->image);

	if (code_layout_fit(&layout, f->binary, &f->found->shift, err))
		return true;
	f->found->has_misfit = true;
	return false;
}

/*
 * Anyone can copy a build ID, and may be able to write next to the binary or to choose the root
 * that it is seen under. Outside the folders that were named, a debug file counts only if no one
 * can write it but root, we, or those who can write the binary.
 */
static bool speaks_for_binary(const struct finder *f, struct deltac_error *err)
{
	const struct stat *debug = &f->found->file.stat, *binary = &f->binary->file->stat;

	if (f->search->only || (geteuid() != 0 && debug->st_uid == geteuid()) ||
	    ((!debug->st_uid || debug->st_uid == binary->st_uid) &&
	     !(debug->st_mode & ~binary->st_mode & (S_IWGRP | S_IWOTH))))
		return true;
	vec_each (dir, &f->search->dirs)
		if (!f->in_container && path_lies_under(f->found->path, *dir))
			return true;
	return fail(
		err, DELTAC_MISMATCH,
		"others can write to it than to the binary; name its folder with --debug-dir to use it");
}

static bool stays_inside(const struct debug_search *search, const char *path)
{
	vec_each (dir, &search->dirs)
		if (path_lies_under(path, *dir))
			return true;
	return path_lies_under(path, search->root);
}

static bool open_candidate(const struct finder *f, struct deltac_error *err)
{
	struct debug_file *found = f->found;

	found->is_from_container = f->in_container;
	if (f->search->only)
		return file_adopt(&found->file, dup(f->search->only->fd), found->path, err);
	if (f->in_container)
		return file_open_in_root(&found->file, f->binary->file->root_fd, found->path, err);
	return (!f->search->root || stays_inside(f->search, found->path)) &&
	       file_open(&found->file, found->path, err);
}

/* Returns true, and leaves f->found open, if the file at this path is the one wanted. */
static bool PRINTF_LIKE(2, 3) try_path(struct finder *f, const char *format, ...)
{
	struct debug_file *found = f->found;
	struct deltac_error err = { 0 };
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(found->path, sizeof(found->path), format, args);
	va_end(args);
	if (length >= PATH_MAX || !open_candidate(f, &err)) {
		if (err.sys_errno == EACCES)
			warn_about(f->warn, found->path, "debug file ignored: %s", err.cause);
		return false;
	}
	found->is_open = true;
	if (!is_same_inode(&found->file.stat, &f->binary->file->stat) &&
	    image_open_headers(&found->image, &found->file, &err) && f->pick(&found->image) &&
	    matches_binary(f, &err) && speaks_for_binary(f, &err) && fits_binary(f, &err))
		return true;
	found->has_refused |= !!err.code;
	if (err.code)
		warn_about(f->warn, f->binary->file->path, "ignoring debug file %s: %s",
			   found->path, err.cause);
	debug_file_close(found);
	return false;
}

static bool build_id_path(char *path, const struct build_id *id, const char *dir, const char *below)
{
	char hex[2 * LIMIT_BUILD_ID_BYTES + 1];

	text_hex(hex, id->bytes, id->size);
	return id->size > 1 &&
	       path_format(path, "%s%s/.build-id/%.2s/%s.debug", dir, below, hex, hex + 2);
}

static bool try_build_id(struct finder *f, const char *dir, const char *below)
{
	char path[PATH_MAX];

	return build_id_path(path, &f->build_id, dir, below) && try_path(f, "%s", path);
}

bool debug_file_open_unread(struct file *file, const struct build_id *id,
			    const struct debug_search *search)
{
	struct deltac_error ignored;
	char path[PATH_MAX];
	bool is_open = false;

	vec_each (dir, &search->dirs)
		is_open = is_open ||
			  (build_id_path(path, id, *dir, "") && file_open(file, path, &ignored));
	is_open = is_open ||
		  (build_id_path(path, id, "", STANDARD_DIR) && file_open(file, path, &ignored));
	file->path = "its debug file";
	return is_open;
}

/* `installed` is the binary's folder, relative to the root of its staging tree or container. */
static bool try_link_in_dirs(struct finder *f, const char *installed)
{
	vec_each (dir, &f->search->dirs)
		if (try_path(f, "%s/%s", *dir, f->link.name) ||
		    try_path(f, "%s%s/%s", *dir, installed, f->link.name))
			return true;
	return false;
}

static bool try_link_near(struct finder *f, const char *root, const char *installed)
{
	return try_path(f, "%s%s/%s", root, installed, f->link.name) ||
	       try_path(f, "%s%s/.debug/%s", root, installed, f->link.name) ||
	       try_path(f, "%s" STANDARD_DIR "%s/%s", root, installed, f->link.name);
}

/* Strips the root from the front of a canonical path. A path outside the root is returned whole. */
static const char *below_root(const char *path, const char *root)
{
	char real_root[PATH_MAX];

	return root && realpath(root, real_root) ? path_below(path, real_root) ?: path : path;
}

static bool try_link(struct finder *f)
{
	const char *root = f->search->root, *real = image_real_path(f->binary), *installed;
	char copy[PATH_MAX];

	if (!real || !path_format(copy, "%s", real))
		return try_link_in_dirs(f, "");
	installed = below_root(dirname(copy), root);
	return try_link_in_dirs(f, installed) || try_link_near(f, root ?: "", installed);
}

static bool try_container(struct finder *f)
{
	const struct file *file = f->binary->file;
	char path[PATH_MAX], root[32];
	const char *installed;
	bool is_found;

	/* For a process under chroot, /proc shows paths with the chroot's folder in front. */
	snprintf(root, sizeof(root), "/proc/self/fd/%d", file->root_fd);
	path_format(path, "%s", file->path);
	installed = below_root(dirname(path), root);
	if (*f->link.name && try_link_in_dirs(f, installed))
		return true;
	f->in_container = true;
	is_found = !f->search->host_only && (try_build_id(f, "", STANDARD_DIR) ||
					     (*f->link.name && try_link_near(f, "", installed)));
	f->in_container = false;
	return is_found;
}

bool debug_file_find(struct debug_file *found, const struct image *binary,
		     const struct debug_search *search,
		     const Elf64_Shdr *(*pick)(const struct image *), warning_sink *warn)
{
	struct finder f = { found,     binary, search, pick, warn, image_build_id(binary),
			    { "", 0 }, false };

	found->is_open = found->has_refused = found->has_misfit = false;
	found->image = (struct image){ 0 };
	if (search->only)
		return search->only->fd >= 0 && try_path(&f, "%s", search->only->path);
	f.link = debug_link_of(binary);
	/* A folder may also be the root of an unpacked debug package. */
	vec_each (dir, &search->dirs)
		if (try_build_id(&f, *dir, "") || try_build_id(&f, *dir, STANDARD_DIR))
			return true;
	if (try_build_id(&f, search->root ?: "", STANDARD_DIR) ||
	    (binary->file->in_container ? try_container(&f) : *f.link.name && try_link(&f)))
		return true;
	vec_each (dir, &search->dirs)
		if (f.build_id.size && !*f.link.name &&
		    try_path(&f, "%s/%s.debug", *dir,
			     strrchr(binary->file->path, '/') ?: binary->file->path))
			return true;
	return false;
}

void debug_file_close(struct debug_file *found)
{
	if (!found->is_open)
		return;
	image_close(&found->image);
	file_close(&found->file);
	found->is_open = false;
}
