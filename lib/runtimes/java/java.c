/* Finds the entries of HotSpot's own tables in libjvm.so, and names its frames. */
#include <stdio.h>
#include <string.h>

#include "elf/dynamic.h"
#include "runtimes/runtime.h"

#define OLDEST 11
#define NEWEST 25
#define MAX_ENTRIES 8192

/* The same in every version. The strides that the VM exports are 0 in its file. */
struct struct_entry {
	uint64_t class, field, type, is_static, offset, address;
};

struct type_entry {
	uint64_t class, superclass, flags[2], size;
};

/* Of two that a VM has, the later one counts. */
static const struct {
	enum deltac_java_field field;
	const char *name;
} fields[] = {
	{ DELTAC_JAVA_array_length, "GenericGrowableArray::_len" },
	{ DELTAC_JAVA_array_length, "GrowableArrayBase::_len" },
	{ DELTAC_JAVA_array_data, "GrowableArray<int>::_data" },
	{ DELTAC_JAVA_heap_memory, "CodeHeap::_memory" },
	{ DELTAC_JAVA_heap_segment_map, "CodeHeap::_segmap" },
	{ DELTAC_JAVA_heap_segment_shift, "CodeHeap::_log2_segment_size" },
	{ DELTAC_JAVA_space_low, "VirtualSpace::_low" },
	{ DELTAC_JAVA_space_high, "VirtualSpace::_high" },
	{ DELTAC_JAVA_block_is_used, "HeapBlock::Header::_used" },
	{ DELTAC_JAVA_queue_buffer, "StubQueue::_stub_buffer" },
	{ DELTAC_JAVA_queue_limit, "StubQueue::_buffer_limit" },
	{ DELTAC_JAVA_blob_size, "CodeBlob::_size" },
	{ DELTAC_JAVA_blob_header_size, "CodeBlob::_header_size" },
	{ DELTAC_JAVA_blob_frame_words, "CodeBlob::_frame_size" },
	{ DELTAC_JAVA_blob_frame_complete, "CodeBlob::_frame_complete_offset" },
	{ DELTAC_JAVA_blob_code, "CodeBlob::_code_begin" },
	{ DELTAC_JAVA_blob_code, "CodeBlob::_code_offset" },
	{ DELTAC_JAVA_nmethod_method, "CompiledMethod::_method" },
	{ DELTAC_JAVA_nmethod_method, "nmethod::_method" },
	{ DELTAC_JAVA_nmethod_compile_id, "nmethod::_compile_id" },
	{ DELTAC_JAVA_nmethod_original_pc, "nmethod::_orig_pc_offset" },
	{ DELTAC_JAVA_nmethod_pcs, "nmethod::_scopes_pcs_offset" },
	{ DELTAC_JAVA_nmethod_pcs_end, "nmethod::_dependencies_offset" },
	{ DELTAC_JAVA_nmethod_pcs_end, "nmethod::_scopes_data_offset" },
	{ DELTAC_JAVA_nmethod_scopes, "CompiledMethod::_scopes_data_begin" },
	{ DELTAC_JAVA_nmethod_scopes, "nmethod::_scopes_data_offset" },
	{ DELTAC_JAVA_nmethod_metadata, "CodeBlob::_relocation_size" },
	{ DELTAC_JAVA_nmethod_metadata, "nmethod::_metadata_offset" },
	{ DELTAC_JAVA_nmethod_metadata_base, "CodeBlob::_data_offset" },
	{ DELTAC_JAVA_nmethod_metadata_base, "CodeBlob::_mutable_data" },
	{ DELTAC_JAVA_nmethod_immutable, "nmethod::_immutable_data" },
	{ DELTAC_JAVA_method_const, "Method::_constMethod" },
	{ DELTAC_JAVA_const_pool, "ConstMethod::_constants" },
	{ DELTAC_JAVA_const_flags, "ConstMethod::_flags" },
	{ DELTAC_JAVA_const_flags, "ConstMethod::_flags._flags" },
	{ DELTAC_JAVA_const_code_size, "ConstMethod::_code_size" },
	{ DELTAC_JAVA_const_name, "ConstMethod::_name_index" },
	{ DELTAC_JAVA_pool_class, "ConstantPool::_pool_holder" },
	{ DELTAC_JAVA_pool_source, "InstanceKlass::_source_file_name_index" },
	{ DELTAC_JAVA_pool_source, "ConstantPool::_source_file_name_index" },
	{ DELTAC_JAVA_class_name, "Klass::_name" },
	{ DELTAC_JAVA_symbol_length, "Symbol::_length" },
	{ DELTAC_JAVA_symbol_text, "Symbol::_body" },
};

struct tables {
	const struct image *image;
	rela_vec relocations; /* by address */
	struct deltac_runtime *runtime;
	size_t chosen[DELTAC_JAVA_FIELDS]; /* each field's index in `fields` */
};

static void tables_free(struct tables *tables)
{
	vec_free(&tables->relocations);
}

static struct deltac_java_layout *layout_of(const struct tables *tables)
{
	return (struct deltac_java_layout *)tables->runtime->own;
}

static uint64_t word_at(const struct tables *tables, uint64_t vaddr)
{
	return runtime_pointer_at(tables->image, &tables->relocations, vaddr);
}

struct text {
	char at[64];
};

/* That to which a word points; empty for NULL. */
static struct text text_at(const struct tables *tables, uint64_t vaddr)
{
	const uint64_t pointer = word_at(tables, vaddr);
	struct text text = { "" };

	if (pointer)
		image_peek(tables->image, pointer, text.at, sizeof(text.at) - 1);
	return text;
}

static void take_field(struct tables *tables, const char *name, uint64_t entry)
{
	struct deltac_java_layout *layout = layout_of(tables);
	const uint64_t address = word_at(tables, entry + offsetof(struct struct_entry, address));

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		if (strcmp(name, fields[i].name) != 0 || i < tables->chosen[fields[i].field])
			continue;
		tables->chosen[fields[i].field] = i;
		layout->entries[fields[i].field] =
			entry + offsetof(struct struct_entry, offset) - layout->table;
	}
	layout->source_is_in_class |= strcmp(name, "InstanceKlass::_source_file_name_index") == 0;
	if (strcmp(name, "CodeCache::_heaps") == 0)
		layout->heaps = address;
	else if (strcmp(name, "AbstractInterpreter::_code") == 0)
		layout->interpreter = address;
	else if (strcmp(name, "StubRoutines::_call_stub_return_address") == 0)
		layout->call_stub_return = address;
	else if (strcmp(name, "Abstract_VM_Version::_vm_major_version") == 0)
		tables->runtime->version = word_at(tables, address);
}

static void read_fields(struct tables *tables)
{
	uint64_t entry = layout_of(tables)->table;
	struct text class;

	for (int i = 0; i < MAX_ENTRIES && *(class = text_at(tables, entry)).at;
	     i++, entry += sizeof(struct struct_entry)) {
		char name[2 * sizeof(class) + 2];

		snprintf(name, sizeof(name), "%s::%s", class.at,
			 text_at(tables, entry + offsetof(struct struct_entry, field)).at);
		take_field(tables, name, entry);
	}
}

static void read_sizes(struct tables *tables)
{
	struct deltac_java_layout *layout = layout_of(tables);
	const struct {
		const char *class;
		__u32 *size;
	} wanted[] = { { "HeapBlock", &layout->block_bytes },
		       { "nmethod", &layout->nmethod_bytes },
		       { "ConstMethod", &layout->const_bytes },
		       { "ConstantPool", &layout->pool_bytes } };
	uint64_t entry = word_at(tables, runtime_export(tables->image, "gHotSpotVMTypes").start);
	struct text class;

	for (int i = 0; i < MAX_ENTRIES && *(class = text_at(tables, entry)).at;
	     i++, entry += sizeof(struct type_entry))
		for (size_t k = 0; k < ARRAY_LEN(wanted); k++)
			if (strcmp(class.at, wanted[k].class) == 0)
				*wanted[k].size =
					word_at(tables, entry + offsetof(struct type_entry, size));
}

static bool has_all(const struct tables *tables)
{
	const struct deltac_java_layout *layout = layout_of(tables);

	for (size_t i = 0; i < DELTAC_JAVA_FIELDS; i++)
		if (!layout->entries[i] &&
		    (i != DELTAC_JAVA_nmethod_immutable || tables->runtime->version >= 23))
			return false;
	return layout->heaps && layout->interpreter && layout->call_stub_return &&
	       layout->block_bytes && layout->nmethod_bytes && layout->const_bytes &&
	       layout->pool_bytes;
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	const struct range exported = runtime_export(image, "gHotSpotVMStructs");
	scoped(tables_free) struct tables tables = { .image = image, .runtime = runtime };

	if (!exported.end)
		return true;
	tables.relocations = runtime_relocations(image);
	layout_of(&tables)->table = word_at(&tables, exported.start);
	read_fields(&tables);
	read_sizes(&tables);
	if (runtime->version < OLDEST || runtime->version > NEWEST)
		return fail(err, DELTAC_UNSUITABLE, "it is %s HotSpot, and deltac knows %d to %d",
			    runtime->version > NEWEST ? "a newer" : "an older", OLDEST, NEWEST);
	return has_all(&tables) || fail(err, DELTAC_UNSUITABLE,
					"its tables are not those of HotSpot %u", runtime->version);
}

/* The VM writes a package with slashes, and puts a plus before the address of a hidden class. */
static const char *name_function(const struct name_texts *texts, struct string_pool *pool)
{
	char class[sizeof(struct deltac_name)];

	if (!texts->parts[DELTAC_SCOPE] || !texts->parts[DELTAC_FUNCTION])
		return NULL;
	snprintf(class, sizeof(class), "%s", texts->parts[DELTAC_SCOPE]);
	for (char *at = class; *at; at++)
		*at = (char)(*at == '/' ? '.' : strncmp(at, "+0x", 3) == 0 ? '/' : *at);
	return string_pool_format(pool, "%s.%s", class, texts->parts[DELTAC_FUNCTION]);
}

const struct runtime runtime_java = {
	.language = "Java",
	.mark = "j",
	.find = find,
	.name_function = name_function,
};
