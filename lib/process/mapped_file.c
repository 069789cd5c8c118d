/* Opens the file behind a VMA, though it may be deleted, in a container, or of an ended process. */
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/intern.h"
#include "process/procfs.h"

#define VDSO_MAX_BYTES (1U << 20)
#define DELETED_SUFFIX " (deleted)"

static bool copy_vdso(pid_t pid, const struct mapping *mapping, struct file *file,
		      struct deltac_error *err)
{
	scoped_fd int memory = process_open_memory(pid);
	ssize_t size = (ssize_t)MIN(mapping->end - mapping->start, VDSO_MAX_BYTES);
	scoped_free void *image = malloc(size);

	if (memory < 0 || !image || pread(memory, image, size, (off_t)mapping->start) != size)
		return fail_errno(err, "cannot read it from the process's memory");
	return file_from_memory(file, image, size, VDSO_NAME, err);
}

static const char *map_files_path(char *path, pid_t pid, const struct mapping *mapping)
{
	path_format(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		    mapping->end);
	return path;
}

/* Overlayfs may put the layer's number in the upper bits of what stat shows. */
static bool has_inode_number(const struct mapping *mapping, const struct stat *status)
{
	return (uint32_t)status->st_ino == (uint32_t)mapping->inode;
}

size_t length_undeleted(const char *name)
{
	size_t length = strlen(name), suffix = strlen(DELETED_SUFFIX);

	return length > suffix && strcmp(name + length - suffix, DELETED_SUFFIX) == 0
		       ? length - suffix
		       : length;
}

bool name_is_shared_memory(const char *name)
{
	static const char *const patterns[] = {
		"/dev/zero",
		"/dev/zero" DELETED_SUFFIX,
		"/memfd:*" DELETED_SUFFIX,
		"/SYSV????????" DELETED_SUFFIX,
		"/anon_hugepage" DELETED_SUFFIX,
		"[[]anon_shmem:*",
	};

	for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

/*
 * Is the file behind a link in /proc the mapping's? By now the process may have another one
 * there. On overlayfs and btrfs the devices differ, and inode numbers repeat, so names decide.
 */
static bool link_is_own(const char *link, const struct mapping *mapping, const struct stat *status)
{
	const char *name = basename(mapping->path);
	char target[PATH_MAX] = "";

	if (!has_inode_number(mapping, status))
		return false;
	return status->st_dev == mapping->device ||
	       (readlink(link, target, sizeof(target) - 1) > 0 &&
		length_undeleted(basename(target)) == length_undeleted(name) &&
		memcmp(basename(target), name, length_undeleted(name)) == 0);
}

bool mapping_stat(pid_t pid, const struct mapping *mapping, struct stat *status)
{
	char path[PATH_MAX];

	return stat(map_files_path(path, pid, mapping), status) == 0 &&
	       link_is_own(path, mapping, status);
}

static bool open_if_own(const char *path, bool is_link, const struct mapping *mapping,
			struct file *file, struct deltac_error *err)
{
	if (!file_open(file, path, err))
		return false;
	file->path = mapping->path;
	if (is_link ? link_is_own(path, mapping, &file->stat)
		    : has_inode_number(mapping, &file->stat))
		return true;
	file_close(file);
	return fail(err, DELTAC_MISMATCH, "it was replaced since it was mapped");
}

static bool open_mapped_file(pid_t pid, const struct mapping *mapping, struct file *file,
			     struct deltac_error *err)
{
	char path[PATH_MAX];

	if (open_if_own(map_files_path(path, pid, mapping), true, mapping, file, err))
		return true;
	if (err->code == DELTAC_WRONG_TYPE)
		return false;
	/* map_files is for root alone, and goes with the process. */
	if ((path_format(path, "/proc/%d/root%s", pid, mapping->path) &&
	     open_if_own(path, false, mapping, file, err)) ||
	    (path_format(path, "/proc/%d/exe", pid) &&
	     open_if_own(path, true, mapping, file, err)) ||
	    open_if_own(mapping->path, false, mapping, file, err))
		return true;
	return geteuid() == 0 ? false : fail_in(err, "only root can open a deleted or hidden file");
}

/*
 * A mount namespace alone, as systemd gives to services, leaves most files the
 * host's own. Of a process that has ended, only the file itself can tell. It may
 * end at any moment, so its root is judged by the descriptor, which is -1 if it has.
 */
static bool is_in_container(pid_t pid, int root_fd, const struct file *file)
{
	struct stat ours, theirs;

	if (root_fd >= 0 && !process_has_own_root(pid))
		return false;
	if (root_fd >= 0 && (stat("/", &ours) != 0 || fstat(root_fd, &theirs) != 0 ||
			     !is_same_inode(&ours, &theirs)))
		return true;
	return stat(file->path, &ours) != 0 || !is_same_inode(&ours, &file->stat);
}

bool mapping_open(pid_t pid, const struct mapping *mapping, struct file *file,
		  struct deltac_error *err)
{
	scoped_fd int root_fd = -1;
	char root[32];

	/* All 64-bit processes share one vDSO, and ours can be read even after theirs has ended. */
	if (!mapping->inode)
		return mapping->end >> 32 ? vdso_open(file, err)
					  : copy_vdso(pid, mapping, file, err);
	pid = live_thread(pid);
	if (!open_mapped_file(pid, mapping, file, err))
		return false;
	/* overwritten.c needs the access time. Only the file's owner and root may do this. */
	fcntl(file->fd, F_SETFL, O_NOATIME);
	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	file->in_container = is_in_container(pid, root_fd, file);
	if (file->in_container)
		file->root_fd = take_fd(&root_fd);
	return true;
}

static bool copy_own_vdso(const struct mapping *mapping, struct file *file,
			  struct deltac_error *err)
{
	if (!file_from_memory(file, (const void *)(uintptr_t)mapping->start,
			      mapping->end - mapping->start, VDSO_NAME, err))
		return false;
	/* A memfd has mode 777, but no other user has had a hand in these bytes. */
	file->stat.st_mode &= ~(S_IWGRP | S_IWOTH);
	return true;
}

bool vdso_open(struct file *file, struct deltac_error *err)
{
	scoped(process_free) struct process self = { 0 };

	if (!process_read(&self, getpid(), err))
		return false;
	vec_each (mapping, &self.mappings)
		if (!mapping->inode && mapping->path)
			return copy_own_vdso(mapping, file, err);
	return fail(err, DELTAC_INVALID, "this kernel maps no vDSO");
}

bool mapping_may_be_embedded(const struct mapping *mapping, const struct image *image)
{
	for (size_t i = 0; image && i < image->segment_count; i++)
		if (segment_is_code(&image->segments[i]) &&
		    mapping_overlaps(mapping, &image->segments[i]))
			return false;
	return mapping->file_off && !mapping->is_shared;
}

/* `path` has PATH_MAX bytes, and becomes the file's. */
static bool narrow_to_mapped(struct file *file, const struct mapping *mapping, char *path)
{
	scoped(image_close) struct image image = { 0 };
	struct deltac_error ignored;
	bool is_elf = image_open_headers(&image, file, &ignored);

	if (!mapping_may_be_embedded(mapping, is_elf ? &image : NULL) ||
	    !embedded_find(file, mapping->file_off) ||
	    !embedded_join_path(path, file->path, length_undeleted(file->path), file->base))
		return false;
	file->path = path;
	return true;
}

/* What tells two files apart on every file system. It has no padding. */
struct seen_file {
	struct mapped_file_key mapped;
	uint64_t file_off, device, inode, ctime_ns;
};

bool visit_mapped_files(void (*visit)(void *context, const struct file *file), void *context,
			struct deltac_error *err)
{
	scoped(intern_free) struct intern seen = INTERN_OF(struct seen_file);
	scoped_free u64_vec pids = { 0 };

	if (!list_pids("/proc", &pids, err))
		return false;
	vec_each (pid, &pids) {
		scoped(process_free) struct process process = { 0 };
		struct deltac_error ignored;

		if (!process_read(&process, (pid_t)*pid, &ignored))
			continue;
		vec_each (mapping, &process.mappings) {
			scoped(file_close) struct file file = FILE_CLOSED;
			struct seen_file key = { mapping_file_key(mapping), mapping->file_off, 0, 0,
						 0 };
			char path[PATH_MAX];
			struct stat status;

			if (mapping->inode && mapping_stat(process.tid, mapping, &status))
				key = (struct seen_file){ key.mapped, key.file_off, status.st_dev,
							  status.st_ino,
							  timespec_ns(status.st_ctim) };
			if (!mapping->path || intern_find(&seen, &key) != INTERN_NONE ||
			    !mapping_open(process.tid, mapping, &file, &ignored))
				continue;
			intern_add(&seen, &key);
			visit(context, &file);
			if (narrow_to_mapped(&file, mapping, path))
				visit(context, &file);
		}
	}
	return true;
}
