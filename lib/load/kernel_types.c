/* Copies the kernel's types that an object names, and those that they contain, to a memfd. */
#include "load/kernel_types.h"

#include <bpf/btf.h>
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/intern.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* A type is a struct btf_type, then some fixed words, and then `vlen` items. */
struct kind {
	bool is_known;
	bool is_root;	/* a relocation can name it */
	bool is_copied; /* else it is code, or lies behind a pointer, and becomes void */
	bool is_alias;	/* btf_type.type is the type that it stands for */
	uint8_t fixed_words;
	uint8_t item_words; /* an item of a type that is copied begins with its name */
};

static const struct kind kinds[] = {
	[BTF_KIND_INT] = { true, .is_copied = true, .fixed_words = 1 },
	[BTF_KIND_PTR] = { true, .is_copied = true },
	[BTF_KIND_ARRAY] = { true, .is_copied = true, .fixed_words = 3 },
	[BTF_KIND_STRUCT] = { true, .is_root = true, .is_copied = true, .item_words = 3 },
	[BTF_KIND_UNION] = { true, .is_root = true, .is_copied = true, .item_words = 3 },
	[BTF_KIND_ENUM] = { true, .is_root = true, .is_copied = true, .item_words = 2 },
	[BTF_KIND_FWD] = { true },
	[BTF_KIND_TYPEDEF] = { true, .is_root = true, .is_copied = true, .is_alias = true },
	[BTF_KIND_VOLATILE] = { true, .is_copied = true, .is_alias = true },
	[BTF_KIND_CONST] = { true, .is_copied = true, .is_alias = true },
	[BTF_KIND_RESTRICT] = { true, .is_copied = true, .is_alias = true },
	[BTF_KIND_FUNC] = { true },
	[BTF_KIND_FUNC_PROTO] = { true, .item_words = 2 },
	[BTF_KIND_VAR] = { true, .fixed_words = 1 },
	[BTF_KIND_DATASEC] = { true, .item_words = 3 },
	[BTF_KIND_FLOAT] = { true, .is_copied = true },
	[BTF_KIND_DECL_TAG] = { true, .fixed_words = 1 },
	[BTF_KIND_TYPE_TAG] = { true, .is_copied = true, .is_alias = true },
	[BTF_KIND_ENUM64] = { true, .is_root = true, .is_copied = true, .item_words = 3 },
};

/* A BTF file, which it borrows, and where each of its types begins. */
struct source {
	struct cursor types, strings;
	u32_vec offsets; /* by ID; the first stands for void */
};

struct subset {
	struct intern ids; /* the source's; a type's new ID is its number here plus 1 */
	byte_vec types, strings;
	bool lacked_memory;
};

static void source_free(struct source *source)
{
	vec_free(&source->offsets);
}

static void subset_free(struct subset *subset)
{
	intern_free(&subset->ids);
	vec_free(&subset->types);
	vec_free(&subset->strings);
}

static size_t type_bytes(const struct btf_type *type)
{
	const struct kind *kind = &kinds[btf_kind(type)];

	return sizeof(*type) + 4 * (kind->fixed_words + (size_t)kind->item_words * btf_vlen(type));
}

/* False also for a kind of type that is newer than this code. */
static bool source_index(struct source *source, struct cursor file)
{
	const struct btf_header *header = (const void *)file.at;
	struct cursor rest;

	if (cursor_left(&file) < sizeof(*header) || header->magic != BTF_MAGIC)
		return false;
	rest = cursor_from(file, (uint64_t)header->hdr_len + header->str_off);
	source->strings = cursor_cut(&rest, header->str_len);
	rest = cursor_from(file, (uint64_t)header->hdr_len + header->type_off);
	source->types = cursor_cut(&rest, header->type_len);
	if (!vec_reserve(&source->offsets, header->type_len / sizeof(struct btf_type) + 1))
		return false;
	source->offsets.at[source->offsets.len++] = 0;
	for (rest = source->types; cursor_left(&rest);) {
		const struct btf_type *type = (const void *)rest.at;

		if (cursor_left(&rest) < sizeof(*type) || btf_kind(type) >= ARRAY_LEN(kinds) ||
		    !kinds[btf_kind(type)].is_known)
			return false;
		source->offsets.at[source->offsets.len++] = rest.at - source->types.at;
		cursor_take(&rest, type_bytes(type));
	}
	return !rest.failed && !source->strings.failed;
}

static const struct btf_type *type_at(const struct source *source, uint32_t id)
{
	return (const void *)(source->types.at + source->offsets.at[id]);
}

static const char *string_at(const struct source *source, uint32_t offset)
{
	struct cursor text = cursor_from(source->strings, offset);

	return cursor_string(&text);
}

/* The hash of a name without its flavour, as `inode` of `inode___deltac`; 0 unless it is a root. */
static uint64_t root_hash(const struct source *source, uint32_t id)
{
	const struct btf_type *type = type_at(source, id);
	const char *name, *flavour;

	if (!kinds[btf_kind(type)].is_root || !type->name_off)
		return 0;
	name = string_at(source, type->name_off);
	flavour = strstr(name, "___");
	return XXH3_64bits(name, flavour ? (size_t)(flavour - name) : strlen(name));
}

/* Returns the type's new ID. If it is new, it joins those that are still to be copied. */
static uint32_t want_type(struct subset *subset, const struct source *source, uint32_t id)
{
	uint32_t number;

	if (!id || id >= source->offsets.len || !kinds[btf_kind(type_at(source, id))].is_copied)
		return 0;
	number = intern_add(&subset->ids, &id);
	subset->lacked_memory |= number == INTERN_NONE;
	return number + 1;
}

static bool want_roots(struct subset *subset, const struct source *kernel, const struct source *own)
{
	scoped(intern_free) struct intern names = INTERN_OF(uint64_t);
	uint64_t hash;

	for (uint32_t id = 1; id < own->offsets.len; id++)
		if ((hash = root_hash(own, id)) && intern_add(&names, &hash) == INTERN_NONE)
			return false;
	for (uint32_t id = 1; id < kernel->offsets.len; id++)
		if ((hash = root_hash(kernel, id)) && intern_find(&names, &hash) != INTERN_NONE)
			want_type(subset, kernel, id);
	return true;
}

static uint32_t copy_string(struct subset *subset, const struct source *source, uint32_t offset)
{
	const char *text = string_at(source, offset);
	uint32_t at = subset->strings.len;

	if (!*text)
		return 0;
	subset->lacked_memory |= !bytes_append(&subset->strings, text, strlen(text) + 1);
	return at;
}

static bool copy_type(struct subset *subset, const struct source *source, uint32_t id)
{
	const struct btf_type *old = type_at(source, id);
	const struct kind *kind = &kinds[btf_kind(old)];
	struct btf_type *type;
	uint32_t *item;

	if (!bytes_append(&subset->types, old, type_bytes(old)))
		return false;
	type = (void *)(subset->types.at + subset->types.len - type_bytes(old));
	type->name_off = copy_string(subset, source, type->name_off);
	if (kind->is_alias || btf_is_ptr(type))
		type->type = kind->is_alias ? want_type(subset, source, type->type) : 0;
	if (btf_is_array(type)) {
		btf_array(type)->type = want_type(subset, source, btf_array(type)->type);
		btf_array(type)->index_type =
			want_type(subset, source, btf_array(type)->index_type);
	}
	item = (uint32_t *)(type + 1);
	for (size_t i = 0; kind->item_words && i < btf_vlen(type); i++, item += kind->item_words) {
		item[0] = copy_string(subset, source, item[0]);
		if (btf_is_composite(type))
			item[1] = want_type(subset, source, item[1]);
	}
	return !subset->lacked_memory;
}

static bool make_subset(struct subset *subset, struct cursor kernel_btf, struct cursor own_btf)
{
	scoped(source_free) struct source kernel = { 0 };
	scoped(source_free) struct source own = { 0 };

	if (!source_index(&kernel, kernel_btf) || !source_index(&own, own_btf) ||
	    !vec_push(&subset->strings, '\0') || !want_roots(subset, &kernel, &own))
		return false;
	for (uint32_t i = 0; i < subset->ids.count; i++)
		if (!copy_type(subset, &kernel, *(const uint32_t *)intern_at(&subset->ids, i)))
			return false;
	return !subset->lacked_memory;
}

static bool write_subset(int fd, struct cursor kernel_btf, struct cursor own_btf)
{
	scoped(subset_free) struct subset subset = { .ids = INTERN_OF(uint32_t) };
	struct btf_header header = { BTF_MAGIC, BTF_VERSION, .hdr_len = sizeof(header) };

	if (!make_subset(&subset, kernel_btf, own_btf))
		return false;
	header.type_len = header.str_off = subset.types.len;
	header.str_len = subset.strings.len;
	return write_all(fd, &header, sizeof(header)) &&
	       write_all(fd, subset.types.at, subset.types.len) &&
	       write_all(fd, subset.strings.at, subset.strings.len);
}

/* From Linux 6.16 the file can be mapped. Reading it takes a system call for each page. */
static void *map_or_read(const struct file *file)
{
	const size_t size = file_size(file);
	void *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->fd, 0);

	if (at != MAP_FAILED)
		return at;
	at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		  -1, 0);
	if (at == MAP_FAILED || file_read(file, 0, at, size, &(struct deltac_error){ 0 }))
		return at;
	munmap(at, size);
	return MAP_FAILED;
}

static bool write_types_for(int fd, const struct bpf_object *object)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	uint32_t own_size = 0;
	const void *own = btf__raw_data(bpf_object__btf(object), &own_size);
	void *kernel = file_open(&file, KERNEL_BTF, &(struct deltac_error){ 0 })
			       ? map_or_read(&file)
			       : MAP_FAILED;
	bool ok;

	if (kernel == MAP_FAILED)
		return false;
	ok = write_subset(fd, cursor_over(kernel, file_size(&file)), cursor_over(own, own_size));
	munmap(kernel, file_size(&file));
	return ok;
}

/* libbpf takes the path when it opens the object, and reads the file only when it loads it. */
struct bpf_object *open_with_kernel_types(const void *bytes, size_t size, int *types_fd)
{
	char path[32];
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);
	struct bpf_object *object;

	*types_fd = memfd_create("kernel types", MFD_CLOEXEC);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", *types_fd);
	object = access(path, R_OK) == 0 ? bpf_object__open_mem(bytes, size, &options) : NULL;
	if (object && write_types_for(*types_fd, object))
		return object;
	/* Without /proc, or with BTF that is newer than this code, libbpf can still do it all. */
	bpf_object__close(object);
	drop_fd(types_fd);
	return bpf_object__open_mem(bytes, size, NULL);
}
