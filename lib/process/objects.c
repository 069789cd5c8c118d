/*
 * A VMA's device and inode number find a short list of objects, and the file's status
 * picks among them: those numbers stay when a file is rewritten, and on overlayfs and
 * btrfs different files share them.
 */
#include "process/objects.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/embedded.h"
#include "process/object_file.h"
#include "runtimes/runtime.h"

/* In the place of a device number, for an object that is a part of a mapped file. */
#define KEY_EMBEDDED UINT64_MAX

struct object_key {
	struct mapped_file_key file;
	uint64_t version; /* counts the objects that share `file` */
};

void objects_init(struct objects *objects, struct store *store, const struct target_options *target)
{
	*objects = (struct objects){ .store = store,
				     .target = *target,
				     .known = INTERN_OF(struct object_key) };
	objects->target.save = true;
}

void object_release(struct objects *objects, struct object *object)
{
	object_close(objects, object);
	symbols_free(&object->symbols);
	view_free(&object->rules);
	image_close(&object->image);
	objects->backup_bytes += object->backup.len;
	vec_free(&object->backup);
	*object = (struct object){ .number = object->number,
				   .path = object->path,
				   .file = object->file,
				   .err.code = object->is_usable ? DELTAC_OK : object->err.code,
				   .status = object->status,
				   .namespace_fd = -1,
				   .has_bad_debug_file = object->has_bad_debug_file,
				   .is_released = true };
}

static void object_free(struct objects *objects, struct object *object)
{
	object_release(objects, object);
	free(object->path);
	free(object);
}

void objects_free(struct objects *objects)
{
	vec_free(&objects->closable);
	vec_each (object, &objects->list)
		object_free(objects, *object);
	vec_free(&objects->list);
	intern_free(&objects->known);
	vec_free(&objects->by_key);
	vec_free(&objects->spare);
	debuginfod_close(&objects->servers);
}

static void take_file(struct object *object, struct file *file, const struct deltac_error *failure)
{
	object->is_released = false;
	if (failure) {
		object->err = *failure;
		/* Such memory ends with its process, and only root can open it. */
		if (name_is_shared_memory(object->path))
			error_set(&object->err, DELTAC_WRONG_TYPE, 0, "shared memory");
		return;
	}
	object->file = *file;
	object->file.path = object->path;
	object->status = file->stat;
	object->was_opened = true;
	*file = FILE_CLOSED;
	object->is_usable = image_open(&object->image, &object->file, &object->err);
}

static bool add_key(struct objects *objects, const struct object_key *key, struct object *object)
{
	return vec_reserve(&objects->by_key, 1) &&
	       intern_add(&objects->known, key) != INTERN_NONE &&
	       vec_push(&objects->by_key, object);
}

static struct object *find_key(const struct objects *objects, const struct object_key *key)
{
	const uint32_t index = intern_find(&objects->known, key);

	return index == INTERN_NONE ? NULL : objects->by_key.at[index];
}

/* `key` is NULL for an object that is never looked up. */
static struct object *add(struct objects *objects, const struct object_key *key, const char *path)
{
	scoped_free struct object *fresh = objects->spare.len ? NULL : calloc(1, sizeof(*fresh));
	struct object *object = objects->spare.len ? *vec_last(&objects->spare) : fresh;
	scoped_free char *copy = strdup(path);

	if (!object || !copy || !vec_reserve(&objects->list, 1) ||
	    (key && !add_key(objects, key, object)))
		return NULL;
	if (fresh) {
		object->number = objects->list.len;
		objects->list.at[objects->list.len++] = object;
	} else {
		objects->spare.len--;
	}
	free(object->path);
	*object = (struct object){
		.number = object->number, .path = copy, .file = FILE_CLOSED, .namespace_fd = -1
	};
	fresh = NULL;
	copy = NULL;
	return object;
}

/* An embedded image is found by the number of its outer file, whose path it also borrows. */
static void keep_outer_files(const struct objects *objects, uint8_t *is_needed)
{
	for (uint32_t i = objects->known.count; i--;) {
		const struct object_key *key = intern_at(&objects->known, i);
		const struct object *object = objects->by_key.at[i];

		if (key->file.device != KEY_EMBEDDED)
			continue;
		/* One that records a failed search lasts as long as its outer file. */
		if (!object->was_opened && !object->is_released)
			is_needed[object->number] = is_needed[key->file.inode];
		is_needed[key->file.inode] |= is_needed[object->number];
	}
}

bool objects_forget(struct objects *objects, uint8_t *is_needed)
{
	scoped(intern_free) struct intern known = { 0 };
	scoped_free __typeof__(objects->by_key) by_key = { 0 };

	vec_each (object, &objects->list)
		is_needed[(*object)->number] |= !(*object)->is_released;
	keep_outer_files(objects, is_needed);
	known = objects->known;
	by_key = objects->by_key;
	objects->known = INTERN_OF(struct object_key);
	objects->by_key = (__typeof__(by_key)){ 0 };
	objects->spare.len = 0;
	for (uint32_t i = 0; i < known.count; i++) {
		struct object_key key = *(const struct object_key *)intern_at(&known, i);

		if (!is_needed[by_key.at[i]->number])
			continue;
		/* `find` stops at the first version that is missing. */
		if (key.file.device != KEY_EMBEDDED)
			for (key.version = 0; find_key(objects, &key);)
				key.version++;
		if (!add_key(objects, &key, by_key.at[i]))
			return false;
	}
	vec_each (object, &objects->list) {
		if (is_needed[(*object)->number])
			continue;
		(*object)->is_released = true;
		if (!vec_push(&objects->spare, *object))
			return false;
	}
	return true;
}

struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure)
{
	struct object *object = add(objects, NULL, path);

	if (object)
		take_file(object, file, failure);
	return object;
}

struct object *objects_get_former(struct objects *objects, struct object *object)
{
	struct deltac_error err;

	if (object->former)
		return object->former;
	error_set(&err, DELTAC_MISMATCH, 0,
		  "it has been written over or changed since it was mapped");
	object->former = objects_adopt(objects, object->path, NULL, &err);
	if (object->former) {
		object->former->is_former = true;
		object->former->status = object->status;
	}
	return object->former;
}

bool object_replace(struct objects *objects, struct object *object, struct file *file)
{
	char *path = strdup(file->path);

	if (!path)
		return false;
	object_release(objects, object);
	free(object->path);
	object->path = path;
	take_file(object, file, NULL);
	return true;
}

/* An open file keeps its inode, but can be written over. A closed one's number can be reused. */
static bool may_be_outdated(const struct object *object)
{
	struct deltac_error ignored;

	return object->was_opened && (object->file.fd < 0 || object->is_restored ||
				      !file_check_unchanged(&object->file, &ignored));
}

/*
 * The latest object for a file with this status; or with none, for a file of the mapping's
 * name. It leaves key->version at the first that is free.
 */
static struct object *find(const struct objects *objects, struct object_key *key,
			   const struct mapping *mapping, const struct stat *status)
{
	struct object *found = NULL, *object;

	for (key->version = 0; (object = find_key(objects, key)); key->version++) {
		if (status ? is_same_version(&object->status, status)
			   : strncmp(object->path, mapping->path,
				     length_undeleted(mapping->path)) == 0)
			found = object;
	}
	return found;
}

/* For an object whose file has just been taken. */
static void note_mapping(struct objects *objects, struct object *object, pid_t pid,
			 const struct mapping *mapping, char *lasting_path)
{
	struct statfs system;

	object->pid = pid;
	object->mapping = *mapping;
	object->mapping.path = lasting_path;
	if (object->file.fd < 0 || !mapping->inode)
		return;
	object->is_on_overlay =
		fstatfs(object->file.fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
	if (objects->closes_files) {
		object_close(objects, object);
		return;
	}
	object->used_at = ++objects->uses;
	object_hold_namespace(object);
	object_let_close(objects, object);
}

/*
 * A look through /proc is slow. It is not needed for a file that we hold open, whose numbers no
 * other can have: that is, where stat shows them as the VMA has them, and no overlay repeats them.
 */
static bool is_surely_mapped(const struct object *object, const struct mapping *mapping)
{
	return object->was_opened && !object->is_on_overlay &&
	       object->status.st_dev == mapping->device &&
	       object->status.st_ino == mapping->inode && object->file.fd >= 0 &&
	       !object->is_restored && is_same_version(&object->status, &object->file.stat) &&
	       file_is_as_opened(&object->file);
}

/* A JIT's shared memory has another status after each write, and stays what it is. */
static bool is_jit_memory(const struct object *object, const struct mapping *mapping)
{
	return mapping->is_shared && name_is_shared_memory(mapping->path) && object->was_opened &&
	       !object->is_usable && object->err.code == DELTAC_WRONG_TYPE;
}

struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping)
{
	struct object_key key = { mapping_file_key(mapping), 0 };
	scoped(file_close) struct file file = FILE_CLOSED;
	struct object *object = find(objects, &key, mapping, NULL);
	struct deltac_error err;
	struct stat status;
	bool is_open;

	if (object && (is_surely_mapped(object, mapping) || is_jit_memory(object, mapping)))
		return object;
	object = NULL;
	if (!mapping->inode || mapping_stat(pid, mapping, &status))
		object = find(objects, &key, mapping, mapping->inode ? &status : NULL);
	if (object && !object->is_released)
		return object;
	objects_make_room(objects, NULL);
	is_open = mapping_open(pid, mapping, &file, &err);
	object = find(objects, &key, mapping, is_open && mapping->inode ? &file.stat : NULL);
	if (object && !object->is_released && (is_open || !may_be_outdated(object)))
		return object;
	if (!object || !object->is_released)
		object = add(objects, &key, mapping->path);
	if (!object)
		return NULL;
	if (is_open && mapping->inode)
		file_await_tick(&file);
	take_file(object, &file, is_open ? NULL : &err);
	note_mapping(objects, object, pid, mapping, object->path);
	return object;
}

struct object *objects_get_embedded(struct objects *objects, struct object *outer, pid_t pid,
				    const struct mapping *mapping)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct object *object;
	struct object_key key;
	char path[PATH_MAX];
	bool is_found;

	if (!outer || !outer->was_opened ||
	    !mapping_may_be_embedded(mapping, outer->is_usable ? &outer->image : NULL))
		return outer;
	key = (struct object_key){ { KEY_EMBEDDED, outer->number }, mapping->file_off };
	object = find_key(objects, &key);
	if (object && !object->is_released)
		return object->base ? object : outer;
	objects_make_room(objects, outer);
	if (!object_open(objects, outer) || outer->is_restored || !file_dup(&file, &outer->file))
		return outer;
	if (objects->closes_files)
		object_close(objects, outer);
	is_found = embedded_find(&file, mapping->file_off) &&
		   embedded_join_path(path, outer->path, length_undeleted(outer->path), file.base);
	/* An object without a file records a search that has failed. */
	if (!object && !(object = add(objects, &key, is_found ? path : outer->path)))
		return NULL;
	if (!is_found)
		return outer;
	object->base = file.base;
	take_file(object, &file, NULL);
	note_mapping(objects, object, pid, mapping, outer->path);
	return object;
}

const struct deltac_runtime *object_runtime(struct objects *objects, struct object *object)
{
	struct deltac_error err;

	if (!object->tried_runtime && object->is_usable && object_open(objects, object) &&
	    !runtime_find(&object->image, &object->runtime, &err))
		warn_about(objects->target.compile.warn, object->path, "%s", err.cause);
	object->tried_runtime = true;
	return object->runtime.digest ? &object->runtime : NULL;
}

static void warn_if_lost(const struct objects *objects, struct object *object)
{
	if (!object->is_lost || object->has_warned_of_loss || objects->hides_losses)
		return;
	object->has_warned_of_loss = true;
	warn_about(objects->target.compile.warn, object->path, "no names: %s", object->err.cause);
}

struct symbols *object_symbols(struct objects *objects, struct object *object)
{
	if (!object->tried_symbols && object_begin_reading(objects, object))
		symbols_read(&object->symbols, &object->image, &objects->target.compile.debug);
	object->tried_symbols = true;
	warn_if_lost(objects, object);
	return &object->symbols;
}

struct named_object {
	struct objects *objects;
	struct object *object;
};

static bool find_start(void *context, uint64_t vaddr, uint64_t *start)
{
	const struct named_object *named = context;

	return object_find_start(named->objects, named->object, vaddr, start);
}

bool object_name(struct objects *objects, struct object *object, uint64_t vaddr, bool inlines,
		 struct naming *naming)
{
	const struct compile_options *options = &objects->target.compile;
	const struct debug_sources sources = { &options->debug, &objects->servers, options->warn };
	const struct start_finder finder = { find_start,
					     &(struct named_object){ objects, object } };

	/* A new symbolizer is used only once the file has been checked again. */
	for (int tries = 0; object_open(objects, object); tries++) {
		if (object->symbolizer && symbolizer_is_current(object->symbolizer))
			return symbolizer_find(object->symbolizer, vaddr, inlines, &finder, naming);
		if (tries == READ_TRIES) {
			object->is_lost = true;
			error_set(&object->err, DELTAC_MISMATCH, 0, "it changed while it was read");
			break;
		}
		objects_make_room(objects, object);
		symbolizer_free(object->symbolizer);
		object->symbolizer = symbolizer_new(&object->image, object->path, &sources);
		if (!object->symbolizer)
			return false;
		object->has_bad_debug_file = object->symbolizer->symbols.has_refused;
	}
	warn_if_lost(objects, object);
	return false;
}
