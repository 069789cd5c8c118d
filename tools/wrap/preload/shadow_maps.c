/* Makes the shadows of stack maps, and lets the tool read, delete and list their stacks. */
#include <deltac/trace.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "preload.h"

#define HOLDS_BUILD_IDS (1U << 5)

struct shadow {
	uint32_t map_id;
	int fd;
	struct shadow *next;
};

/* The list only grows, so readers take no lock. */
static struct shadow *shadows;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int find_shadow(int map_fd, struct bpf_map_info *info)
{
	if (real_info(map_fd, info, sizeof(*info)) != 0)
		return -ENOENT;
	for (struct shadow *s = __atomic_load_n(&shadows, __ATOMIC_ACQUIRE); s; s = s->next)
		if (s->map_id == info->id)
			return s->fd;
	return -ENOENT;
}

static int make_shadow(const struct bpf_map_info *info)
{
	/* It takes memory only for the stacks that it has. */
	const union bpf_attr attr = { .map_type = BPF_MAP_TYPE_HASH,
				      .key_size = 4,
				      .value_size = info->value_size,
				      .max_entries = info->max_entries,
				      .map_flags = BPF_F_NO_PREALLOC };
	struct shadow *shadow = malloc(sizeof(*shadow));
	int fd = shadow ? (int)real_bpf(BPF_MAP_CREATE, &attr, sizeof(attr)) : -ENOMEM;

	if (fd < 0) {
		free(shadow);
		return fd;
	}
	*shadow = (struct shadow){ info->id, fd, shadows };
	__atomic_store_n(&shadows, shadow, __ATOMIC_RELEASE);
	return fd;
}

int shadow_of(int map_fd)
{
	struct bpf_map_info info = { 0 };
	int fd;

	pthread_mutex_lock(&lock);
	fd = find_shadow(map_fd, &info);
	if (fd < 0 && info.type == BPF_MAP_TYPE_STACK_TRACE && !(info.map_flags & HOLDS_BUILD_IDS))
		fd = make_shadow(&info);
	pthread_mutex_unlock(&lock);
	return fd;
}

static long call_shadow(int command, int fd, uint64_t key, const struct element_attr *attr)
{
	const struct element_attr own = { .map_fd = fd,
					  .key = key,
					  .value = command == CALL_DELETE ? 0 : attr->value };

	return real_bpf(command, &own, sizeof(own));
}

static bool is_our_key(const struct element_attr *attr)
{
	return attr->key && *(const uint32_t *)attr->key / DELTAC_FIRST_ID == 1;
}

/* The stack map's keys come first, and then the shadow's. */
static long next_key(const struct element_attr *attr, size_t size)
{
	int fd = find_shadow((int)attr->map_fd, &(struct bpf_map_info){ 0 });
	long result;

	if (fd >= 0 && is_our_key(attr))
		return call_shadow(CALL_NEXT_KEY, fd, attr->key, attr);
	result = real_bpf(CALL_NEXT_KEY, attr, size);
	return fd >= 0 && result == -ENOENT ? call_shadow(CALL_NEXT_KEY, fd, 0, attr) : result;
}

long shadow_element_call(int command, const struct element_attr *attr, size_t size)
{
	long result;
	int fd;

	if (shadows && command == CALL_NEXT_KEY)
		return next_key(attr, size);
	/* For one of our IDs, a stack map gives one of these errors. */
	result = real_bpf(command, attr, size);
	if (!shadows || (result != -ENOENT && result != -E2BIG))
		return result;
	fd = find_shadow((int)attr->map_fd, &(struct bpf_map_info){ 0 });
	return fd >= 0 && is_our_key(attr) ? call_shadow(command, fd, attr->key, attr) : result;
}
