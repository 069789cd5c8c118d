/*
 * Keeps an object's file open and unchanged for those who read rules or names from it. Files
 * are closed when descriptors run short, and opened again on demand. One that has been written
 * since is replaced by its backup, or accepted by its digests, or else given up.
 */
#include "process/object_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/embedded.h"

/* Each takes a few VMAs too, of which a process may have 65,530. */
#define MAX_OPEN_FILES 4096
/* Enough to compile or name one file, with its debug files, and to write the output. */
#define SPARE_DESCRIPTORS 16
/* Symbolizers are dropped only while both of these are exceeded. */
#define MAX_SYMBOLIZERS 128
#define MAX_SYMBOLIZED_BYTES (1ULL << 30)

static void drop_symbolizer(struct object *object)
{
	symbolizer_free(object->symbolizer);
	object->symbolizer = NULL;
	view_free(&object->starts);
	object->tried_starts = false;
}

static void unlist(struct objects *objects, const struct object *object)
{
	vec_each (open, &objects->closable)
		if (*open == object) {
			*open = objects->closable.at[--objects->closable.len];
			return;
		}
}

void object_close(struct objects *objects, struct object *object)
{
	if (object->may_close && object->file.fd >= 0)
		unlist(objects, object);
	drop_symbolizer(object);
	image_drop_caches(&object->image);
	file_close(&object->file);
	drop_fd(&object->namespace_fd);
}

void object_let_close(struct objects *objects, struct object *object)
{
	object->may_close = object->file.fd >= 0 && vec_push(&objects->closable, object);
}

static const struct file *debug_file_of(const struct object *object)
{
	const struct debug_file *debug =
		object->symbolizer ? &object->symbolizer->debug.file : NULL;

	return debug && debug->is_open ? &debug->file : NULL;
}

/* libdwfl has descriptors of its own for the file and for its debug file. */
static size_t descriptors_of(const struct object *object)
{
	return 1 + 2 * object->file.in_container + !!object->symbolizer +
	       2 * !!debug_file_of(object);
}

static bool has_spare_descriptors(int any_fd)
{
	int fds[SPARE_DESCRIPTORS];
	size_t count = 0;

	while (count < ARRAY_LEN(fds) && (fds[count] = fcntl(any_fd, F_DUPFD_CLOEXEC, 0)) >= 0)
		count++;
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
	return count == ARRAY_LEN(fds);
}

static bool can_be_found_again(const struct object *object)
{
	struct stat now;

	return !object->is_usable || object->backup.len ||
	       (!object->file.in_container && fstat(object->file.fd, &now) == 0 && now.st_nlink);
}

/*
 * The less recently used of two that are picked at random. Strict LRU would miss every time in
 * a cycle over slightly more files than fit.
 */
static struct object *choose_victim(struct objects *objects, const struct object *except)
{
	size_t count = objects->closable.len;
	struct object *victim = NULL, *any = NULL;

	for (int pick = 0; pick < 2; pick++) {
		size_t first = hash_to_bits(++objects->uses, 32);

		for (size_t i = 0; i < count; i++) {
			struct object *object = objects->closable.at[(first + i) % count];

			if (object == except || object == victim)
				continue;
			any = !any || object->used_at < any->used_at ? object : any;
			if (!can_be_found_again(object))
				continue;
			victim = !victim || object->used_at < victim->used_at ? object : victim;
			break;
		}
	}
	return victim ?: any;
}

static void limit_symbolizers(const struct objects *objects)
{
	struct object *oldest = NULL;
	uint64_t count = 0, bytes = 0;

	vec_each (open, &objects->closable) {
		const struct file *debug = debug_file_of(*open);

		if (!(*open)->symbolizer)
			continue;
		count++;
		bytes += file_size(&(*open)->file) + (debug ? debug->stat.st_size : 0);
		oldest = !oldest || (*open)->used_at < oldest->used_at ? *open : oldest;
	}
	if (count > MAX_SYMBOLIZERS && bytes > MAX_SYMBOLIZED_BYTES)
		drop_symbolizer(oldest);
}

void objects_make_room(struct objects *objects, const struct object *except)
{
	struct rlimit limit = { 0 };
	struct object *victim;
	size_t held = 0;

	if (!objects->closable.len)
		return;
	limit_symbolizers(objects);
	getrlimit(RLIMIT_NOFILE, &limit);
	vec_each (open, &objects->closable)
		held += descriptors_of(*open);
	while (objects->closable.len &&
	       (objects->closable.len > MAX_OPEN_FILES || held > limit.rlim_cur / 2 ||
		!has_spare_descriptors(objects->closable.at[0]->file.fd)) &&
	       (victim = choose_victim(objects, except))) {
		held -= descriptors_of(victim);
		object_close(objects, victim);
	}
}

void object_hold_namespace(struct object *object)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", object->pid);
	if (object->file.in_container && object->namespace_fd < 0)
		object->namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
}

static bool fail_as_changed(struct deltac_error *err)
{
	return fail(err, DELTAC_MISMATCH, "it has been written over since it ran");
}

static bool open_unchecked(const struct object *object, struct file *file, struct deltac_error *err)
{
	if (!object->pid)
		return file_open(file, object->path, err);
	if (!mapping_open(object->pid, &object->mapping, file, err))
		return false;
	file->path = object->path;
	if (!object->base || embedded_narrow(file, object->base))
		return true;
	file_close(file);
	return fail_as_changed(err);
}

bool object_reopen(const struct object *object, struct file *file, struct deltac_error *err)
{
	if (!object->was_opened)
		*err = object->err;
	if (!object->was_opened || !open_unchecked(object, file, err))
		return false;
	/* The vDSO is copied anew each time. */
	if ((object->pid && !object->mapping.inode) ||
	    is_same_version(&object->status, &file->stat))
		return true;
	file_close(file);
	return fail_as_changed(err);
}

/*
 * Package managers replace a file by renaming, which leaves an open one intact. Their archives
 * give times in whole seconds, unlike cp, make and install.
 */
static bool is_packaged(const struct object *object)
{
	static const char *const folders[] = {
		"/usr", "/lib", "/lib32", "/lib64", "/bin", "/sbin"
	};

	if (object->status.st_mtim.tv_nsec || path_below(object->path, "/usr/local") ||
	    path_below(object->path, "/usr/src"))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (path_below(object->path, folders[i]))
			return true;
	return false;
}

void object_back_up(struct objects *objects, struct object *object)
{
	uint64_t size = file_size(&object->file);
	struct deltac_error ignored;

	if (size > objects->backup_bytes || object->backup.len || !object->may_close ||
	    is_packaged(object))
		return;
	/* Debug files are looked for beside the path, which a backup does not have. */
	image_real_path(&object->image);
	if (!file_read_vec(&object->file, 0, size, &object->backup, &ignored) ||
	    !file_is_as_opened(&object->file))
		vec_free(&object->backup);
	objects->backup_bytes -= object->backup.len;
}

/* The container's root stays, for its debug files. */
static bool restore_backup(struct object *object, struct deltac_error *err)
{
	struct file copy = FILE_CLOSED;

	if (!file_from_memory(&copy, object->backup.at, object->backup.len, object->path, err))
		return false;
	drop_fd(&object->file.fd);
	object->file.fd = copy.fd;
	object->file.stat = copy.stat;
	object->file.base = 0;
	object->is_restored = true;
	return true;
}

/* A new status need not mean new contents: chmod, mv and ln change it too. */
static bool has_same_contents(struct object *object)
{
	struct deltac_error ignored;

	file_await_tick(&object->file);
	return object->has_identity &&
	       file_has_identity(&object->file, &object->identity, &ignored) &&
	       file_is_as_opened(&object->file);
}

static bool recover(struct objects *objects, struct object *object, struct deltac_error *err)
{
	struct file *file = &object->file;
	bool is_open;

	drop_symbolizer(object);
	image_drop_caches(&object->image);
	objects_make_room(objects, object);
	is_open = file->fd >= 0
			  ? fstat(file->fd, &file->stat) == 0 || fail_errno(err, "cannot read")
			  : open_unchecked(object, file, err);
	file->path = object->path;
	object->is_restored = false;
	if (is_open && is_same_version(&object->status, &file->stat))
		return true;
	if (object->backup.len)
		return restore_backup(object, err);
	return is_open ? has_same_contents(object) || fail_as_changed(err)
		       : fail_in(err, "it was closed to spare descriptors, and has gone since");
}

bool object_open(struct objects *objects, struct object *object)
{
	bool was_closed = object->file.fd < 0;
	struct deltac_error err;

	if (!object->was_opened || object->is_lost)
		return false;
	object->used_at = ++objects->uses;
	if (!was_closed && (!object->is_usable || file_is_as_opened(&object->file)))
		return true;
	object->is_lost = !recover(objects, object, &err);
	if (was_closed)
		object_let_close(objects, object);
	if (!object->is_lost) {
		object_hold_namespace(object);
		return true;
	}
	if (object->is_usable)
		object->err = err;
	object_close(objects, object);
	return false;
}

bool object_begin_reading(struct objects *objects, struct object *object)
{
	if (!object->is_usable || !object_open(objects, object))
		return false;
	objects_make_room(objects, object);
	return true;
}

bool object_has_bytes_of(struct objects *objects, struct object *later,
			 const struct object *earlier)
{
	struct deltac_error ignored;

	return later->is_usable && object_open(objects, later) &&
	       file_has_identity(&later->file, &earlier->identity, &ignored);
}
