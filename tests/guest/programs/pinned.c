/*
 * A witness for pinned maps that shares no code with deltac.
 *
 *   pinned count PIN...          the entries of those that are not arrays, in total
 *   pinned make-trie PIN         pin an empty pid_page_to_mapping_info
 *   pinned find PIN PID ADDRESS  the file key and bias that this trie gives
 */
#include <bpf/bpf.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct trie_key {
	uint32_t prefix_bits, pid;
	uint64_t address;
};

struct trie_value {
	uint64_t file, bias_and_program;
};

static int open_pin(const char *path)
{
	int fd = bpf_obj_get(path);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static size_t count(const char *path)
{
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);
	int fd = open_pin(path);
	size_t entries = 0;
	char key[512];

	if (bpf_obj_get_info_by_fd(fd, &info, &size) != 0)
		err(1, "%s", path);
	if (info.type != BPF_MAP_TYPE_ARRAY)
		while (bpf_map_get_next_key(fd, entries ? key : NULL, key) == 0)
			entries++;
	close(fd);
	return entries;
}

static void make_trie(const char *path)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	int fd = bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, NULL, sizeof(struct trie_key),
				sizeof(struct trie_value), 4096, &options);

	if (fd < 0 || bpf_obj_pin(fd, path) != 0)
		err(1, "%s", path);
}

static void find(const char *path, uint32_t pid, uint64_t address)
{
	struct trie_key key = { 96, htobe32(pid), htobe64(address) };
	struct trie_value value;

	if (bpf_map_lookup_elem(open_pin(path), &key, &value) != 0)
		err(1, "%s", path);
	printf("%016" PRIx64 " %" PRIx64 "\n", value.file, value.bias_and_program << 8 >> 8);
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "count") == 0) {
		size_t total = 0;
		struct stat status;

		for (int i = 2; i < argc; i++)
			if (stat(argv[i], &status) != 0 || !S_ISDIR(status.st_mode))
				total += count(argv[i]);
		printf("%zu\n", total);
	} else if (argc == 3 && strcmp(argv[1], "make-trie") == 0) {
		make_trie(argv[2]);
	} else if (argc == 5 && strcmp(argv[1], "find") == 0) {
		find(argv[2], strtoul(argv[3], NULL, 10), strtoull(argv[4], NULL, 16));
	} else {
		errx(2, "usage: pinned count PIN... | make-trie PIN | find PIN PID ADDRESS");
	}
	return 0;
}
