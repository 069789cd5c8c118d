/* BPF map operations, in batches where the kernel has them. */
#include "layout/bpfmap.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/file.h"

#define BATCH_BYTES (256U << 10)
#define HASH_BUCKET_BYTES 16
#define HASH_ELEMENT_BYTES 56

bool fail_full(struct deltac_error *err, const struct map *map)
{
	if (!map->option)
		return fail(err, DELTAC_FULL, "map %s is full (%u entries): make it larger",
			    map->name, map->shape.capacity);
	return fail(
		err, DELTAC_FULL,
		"map %s is full (%u entries): make room with `deltac gc` or `deltac unload`, or run `deltac unload --destroy` and load again with a larger %s",
		map->name, map->shape.capacity, map->option);
}

void bpf_error(struct deltac_error *err, const char *action, const struct map *map)
{
	int cause = errno;

	if (cause == ENOSPC) {
		fail_full(err, map);
	} else if (cause == EPERM || cause == EACCES) {
		error_set(
			err, DELTAC_SYSTEM, 0,
			"cannot %s map %s: %s; this needs root (CAP_BPF and CAP_SYS_ADMIN): use sudo",
			action, map->name, strerror(cause));
		err->sys_errno = cause;
	} else {
		error_set(err, DELTAC_SYSTEM, cause, "cannot %s map %s", action, map->name);
	}
}

static int create(const char *name, const struct map_shape *shape, int inner_fd)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = shape->flags,
		    .inner_map_fd = inner_fd);

	return bpf_map_create(shape->type, name, shape->key_size, shape->value_size,
			      shape->capacity, &options);
}

bool map_create(struct map *map, struct deltac_error *err)
{
	scoped_fd int template = -1;

	if (map->inner.type && (template = create(NULL, &map->inner, 0)) < 0)
		return fail_bpf(err, "create", map);
	map->fd = create(map->name, &map->shape, MAX(template, 0));
	return map->fd >= 0 || fail_bpf(err, "create", map);
}

bool map_takes_inner(const struct map *outer)
{
	struct map_shape shape = outer->inner;
	scoped_fd int inner = -1;
	const uint64_t absent = 0;

	shape.capacity++;
	inner = create(NULL, &shape, 0);
	/* The kernel compares the map with the template before it looks for the key. */
	return bpf_map_update_elem(outer->fd, &absent, &inner, BPF_EXIST) == 0 || errno == ENOENT;
}

static bool map_read_shape(struct map *map, struct deltac_error *err)
{
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);

	if (map->fd < 0 || bpf_obj_get_info_by_fd(map->fd, &info, &size) != 0)
		return fail_bpf(err, "open", map);
	map->shape = (struct map_shape){ info.type, info.key_size, info.value_size,
					 info.max_entries, info.map_flags };
	return true;
}

bool map_open(struct map *map, const char *pin_path, bool read_only, struct deltac_error *err)
{
	LIBBPF_OPTS(bpf_obj_get_opts, options, .file_flags = read_only ? BPF_F_RDONLY : 0);

	map->fd = bpf_obj_get_opts(pin_path, &options);
	return map_read_shape(map, err);
}

static uint64_t read_memlock(int fd)
{
	char text[1024];
	const char *line;

	read_kernel_text(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	line = strstr(text, "\nmemlock:");
	return line ? strtoull(strchr(line, ':') + 1, NULL, 10) : 0;
}

/*
 * An element's header differs in size between kernels. Before Linux 6.4, memlock counts
 * only the keys and values, and there the header has the larger size.
 */
static uint64_t preallocated_hash_bytes(const struct map *map, uint64_t bucket_bytes)
{
	uint64_t capacity = map->shape.capacity, charged = read_memlock(map->fd);
	uint64_t payload = roundup(map->shape.key_size, 8) + roundup(map->shape.value_size, 8);

	if (charged > roundup(capacity * payload, getpagesize()))
		return charged;
	return bucket_bytes + capacity * (HASH_ELEMENT_BYTES + payload);
}

uint64_t map_empty_bytes(const struct map *map)
{
	const struct map_shape *shape = &map->shape;
	uint64_t page = getpagesize(), bytes = 0, buckets = 1;

	while (buckets < shape->capacity)
		buckets *= 2;
	if (shape->type == BPF_MAP_TYPE_RINGBUF)
		bytes = shape->capacity + 3 * page;
	else if (shape->type == BPF_MAP_TYPE_ARRAY)
		bytes = (uint64_t)shape->capacity * roundup(shape->value_size, 8);
	else if (shape->flags & BPF_F_NO_PREALLOC)
		bytes = HASH_BUCKET_BYTES * buckets;
	else
		bytes = preallocated_hash_bytes(map, HASH_BUCKET_BYTES * buckets);
	return roundup(bytes, page) + page;
}

uint64_t map_entry_bytes(const struct map *map)
{
	uint64_t bytes = 1;

	/* The allocator has a size for each power of two, and keeps a word beside each element. */
	while (bytes < HASH_ELEMENT_BYTES + map->shape.key_size + map->shape.value_size)
		bytes *= 2;
	return bytes + 8;
}

/*
 * Before Linux 6.4, memlock is the capacity times the size of an entry, even if
 * entries are allocated on demand. Our own count bounds it there.
 */
uint64_t map_kernel_bytes(const struct map *map, size_t used)
{
	uint64_t charged = read_memlock(map->fd);

	if (!(map->shape.flags & BPF_F_NO_PREALLOC))
		return charged;
	return MIN(charged, map_empty_bytes(map) + used * map_entry_bytes(map));
}

void map_entries_free(struct map_entries *entries)
{
	vec_free(&entries->keys);
	vec_free(&entries->values);
	entries->count = 0;
}

/* In batches: on Linux 6.1 a single look-up in a map of maps waits for RCU. */
bool map_visit(const struct map *map, map_visitor *visit, void *context, struct deltac_error *err)
{
	size_t key_size = map->shape.key_size, value_size = map->shape.value_size;
	size_t batch = MIN(MAX(BATCH_BYTES / (key_size + value_size), 64), map->shape.capacity);
	scoped_free uint8_t *keys = malloc(batch * key_size);
	scoped_free uint8_t *values = malloc(batch * value_size);
	uint64_t position[2] = { 0 };

	if (!keys || !values)
		return fail_memory(err);
	for (void *from = NULL;; from = position) {
		uint32_t count = batch;
		int result =
			bpf_map_lookup_batch(map->fd, from, position, keys, values, &count, NULL);

		if (result != 0 && errno != ENOENT)
			return fail_bpf(err, "read", map);
		for (size_t i = 0; i < count; i++)
			if (!visit(context, keys + i * key_size, values + i * value_size))
				return fail_memory(err);
		if (result != 0)
			return true;
	}
}

struct reading {
	const struct map_shape *shape;
	struct map_entries *entries;
};

static bool append_entry(void *context, const void *key, void *value)
{
	const struct reading *reading = context;
	struct map_entries *entries = reading->entries;

	entries->count++;
	return bytes_append(&entries->keys, key, reading->shape->key_size) &&
	       bytes_append(&entries->values, value, reading->shape->value_size);
}

bool map_read(const struct map *map, struct map_entries *entries, struct deltac_error *err)
{
	map_entries_free(entries);
	return map_visit(map, append_entry, &(struct reading){ &map->shape, entries }, err);
}

bool map_write(const struct map *map, const void *keys, const void *values, size_t count,
	       struct deltac_error *err)
{
	uint32_t done = count;

	if (!count || bpf_map_update_batch(map->fd, keys, values, &done, NULL) == 0)
		return true;
	return errno == E2BIG ? fail_full(err, map) : fail_bpf(err, "write to", map);
}

bool map_delete(const struct map *map, const void *keys, size_t count, struct deltac_error *err)
{
	uint32_t done = count;

	return !count || bpf_map_delete_batch(map->fd, keys, &done, NULL) == 0 ||
	       fail_bpf(err, "delete from", map);
}

bool array_view_open(struct array_view *view, const struct map *array, size_t size, bool writable,
		     struct deltac_error *err)
{
	void *at = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0),
			MAP_SHARED | MAP_POPULATE, array->fd, 0);

	if (at == MAP_FAILED)
		return fail_bpf(err, "mmap", array);
	*view = (struct array_view){ at, size };
	return true;
}

void array_view_close(struct array_view *view)
{
	if (view->at)
		munmap(view->at, view->size);
}

bool inner_view_open(struct array_view *view, const struct map *outer, uint64_t key,
		     struct deltac_error *err)
{
	scoped(map_entries_free) struct map_entries entries = { 0 };
	struct map inner = *outer;
	scoped_fd int fd = -1;
	size_t at = 0;

	if (!map_read(outer, &entries, err))
		return false;
	while (at < entries.count && ((const uint64_t *)entries.keys.at)[at] != key)
		at++;
	if (at == entries.count)
		return fail(err, DELTAC_MISMATCH, "it is missing from map %s", outer->name);
	inner.fd = fd = bpf_map_get_fd_by_id(((const uint32_t *)entries.values.at)[at]);
	return map_read_shape(&inner, err) &&
	       array_view_open(view, &inner,
			       (size_t)roundup(inner.shape.value_size, 8) * inner.shape.capacity,
			       false, err);
}

/*
 * BPF programs run inside RCU read sections, and this membarrier command calls
 * synchronize_rcu(). A nohz_full kernel refuses it and one with a single CPU skips
 * it. There we sleep instead, for thousands of times as long as a program runs.
 */
void wait_for_readers(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0 ||
	    sysconf(_SC_NPROCESSORS_ONLN) == 1)
		usleep(100000);
}
