/*
 * Input: a whole core file. The files that it names are looked for in a temporary folder,
 * which has /x86_64 and /aarch64. Other code comes from the core itself, as its vDSO.
 */
#include "fuzz.h"
#include "stack/snapshot.h"

static char root[] = "/tmp/deltac-fuzz-XXXXXX/";
static struct store store;

/* A function with a frame record, which calls itself; inference finds its rules. */
static const struct {
	const struct arch *arch;
	const char *code;
	size_t size;
} programs[] = {
	{ &arch_x86_64, "\x55\x48\x89\xe5\xe8\xf7\xff\xff\xff\x5d\xc3", 11 },
	{ &arch_aarch64,
	  "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\xfe\xff\xff\x97\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6", 20 },
};

static void remove_root(void)
{
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_LEN(programs); i++)
		if (path_format(path, "%s%s", root, programs[i].arch->name))
			unlink(path);
	rmdir(root);
}

static void make_root(void)
{
	struct deltac_error err;
	char path[PATH_MAX];

	/* mkdtemp needs the Xs last. The slash then keeps relative names inside the folder. */
	root[sizeof(root) - 2] = '\0';
	require(mkdtemp(root));
	root[sizeof(root) - 2] = '/';
	atexit(remove_root);
	for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
		scoped_free byte_vec elf =
			fuzz_elf(programs[i].arch, cursor_over(programs[i].code, programs[i].size),
				 ".rodata", cursor_over("", 0));

		require(path_format(path, "%s%s", root, programs[i].arch->name) &&
			file_replace(path, elf.at, elf.len, &err));
	}
	require(store_open(&store, root, NULL, &err));
}

static void check_snapshot(const struct snapshot *snapshot, struct objects *objects)
{
	uint64_t end = 0;

	vec_each (region, &snapshot->space.regions) {
		require(end <= region->start && region->start < region->end);
		end = region->end;
	}
	require(snapshot->threads.len);
	vec_each (thread, &snapshot->threads) {
		require(thread->end > DELTAC_END_NOT_YET && thread->end < DELTAC_END_COUNT);
		require(memchr(thread->name, '\0', sizeof(thread->name)));
		require(thread->frames.len || !deltac_end_is_whole(thread->end));
		vec_each (frame, &thread->frames) {
			struct place place = space_locate(&snapshot->space, frame_site(*frame));
			struct symbol *symbol =
				place.object ? symbols_at(object_symbols(objects, place.object),
							  place.vaddr)
					     : NULL;

			require(!symbol || symbol_name(symbol));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool has_root;
	scoped(objects_free) struct objects objects = { 0 };
	scoped(snapshot_free) struct snapshot snapshot = { 0 };
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error err = { 0 };
	char path[PATH_MAX];

	/* Skip inputs with a path that could lead out of the temporary folder. */
	if (memmem(data, size, "../", 3))
		return 0;
	if (!has_root)
		make_root();
	has_root = true;
	objects_init(&objects, &store, &(struct target_options){ .compile.debug.root = root });
	objects.target.save = false;
	require(file_from_memory(&file, data, size, "core", &err) &&
		path_format(path, "/proc/self/fd/%d", file.fd));
	if (snapshot_core(&snapshot, &objects, path, root, &err))
		check_snapshot(&snapshot, &objects);
	else
		check_refusal(&err);
	return 0;
}
