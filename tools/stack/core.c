/*
 * Unwinds the threads of an ELF core file of any supported architecture, as the kernel or gdb
 * writes it. Registers come from the NT_PRSTATUS notes, and stack memory from the PT_LOAD
 * segments. Most code is not dumped, so the files that NT_FILE names are opened on disk and
 * checked against what the core has of them.
 */
#include <stdio.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/text.h"
#include "elf/notes.h"
#include "process/copies.h"
#include "process/evidence.h"
#include "process/overwritten.h"
#include "stack/snapshot.h"
#include "tracing/abi.h"
#include "tracing/tracee.h"

/* Offsets in the 64-bit struct elf_prstatus (STATUS_) and struct elf_prpsinfo (INFO_). */
#define STATUS_PID_AT 32
#define STATUS_REGISTERS_AT 112
#define INFO_PID_AT 24
#define INFO_NAME_AT 40
#define HEAD_BYTES 4096 /* a core keeps the first page of each mapped ELF file */
#define BLOCK_BYTES 4096

/* The part of a VMA whose contents are in the core file. */
struct dumped {
	uint64_t start, size, file_off;
};

/* A VMA that maps an ELF file past its start, and so may follow a copy of its text. */
struct follower {
	struct mapping mapping; /* first, since its start is the search key */
	struct object *object;
};

/* A path in NT_FILE. */
struct named {
	struct object *object;
	struct evidence evidence;
	struct build_id build_id; /* as dumped */
	bool was_deleted;
	uint64_t base, size; /* of the embedded image whose header was mapped last */
};

struct core {
	struct snapshot *snapshot;
	struct objects *objects;
	const char *root;
	struct file file;
	struct image image;
	VEC(struct dumped) memory; /* sorted */
	/* The memory that was read last, since a stack walk reads neighbouring words. */
	struct dumped block;
	uint8_t block_bytes[BLOCK_BYTES];
	byte_vec notes;
	struct intern names; /* the hash of each path in NT_FILE, numbered as in `named` */
	VEC(struct named) named;
	VEC(struct follower) followers;
	uint64_t vdso, stack_top;
	char name[16];
	bool has_files, is_cut;
};

static void core_free(struct core *core)
{
	vec_free(&core->memory);
	vec_free(&core->notes);
	intern_free(&core->names);
	vec_free(&core->named);
	vec_free(&core->followers);
	image_close(&core->image);
	file_close(&core->file);
}

static bool holds(const struct dumped *part, uint64_t address, size_t size)
{
	return lies_within(address - part->start, size, part->size);
}

/* Reads the aligned block around an address, as far as the part has it. */
static void read_block(struct core *core, const struct dumped *part, uint64_t address)
{
	const uint64_t into = address - part->start - (address - part->start) % BLOCK_BYTES;
	struct deltac_error ignored;

	core->block = (struct dumped){ part->start + into, MIN(part->size - into, BLOCK_BYTES),
				       part->file_off + into };
	if (!file_read(&core->file, core->block.file_off, core->block_bytes, core->block.size,
		       &ignored))
		core->block.size = 0;
}

static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
	struct core *core = context;
	size_t before = vec_count_up_to(&core->memory, address);
	const struct dumped *part = before ? &core->memory.at[before - 1] : NULL;
	struct deltac_error ignored;

	if (!part || !holds(part, address, size))
		return false;
	if (size < BLOCK_BYTES && !holds(&core->block, address, size))
		read_block(core, part, address);
	if (!holds(&core->block, address, size))
		return file_read(&core->file, part->file_off + (address - part->start), to, size,
				 &ignored);
	memcpy(to, core->block_bytes + (address - core->block.start), size);
	return true;
}

static bool read_segments(struct core *core, struct deltac_error *err)
{
	for (size_t i = 0; i < core->image.segment_count; i++) {
		const Elf64_Phdr *segment = &core->image.segments[i];
		struct dumped part = { segment->p_vaddr, segment->p_filesz, segment->p_offset };

		core->is_cut |= !lies_within(part.file_off, part.size, core->file.stat.st_size);
		if (segment->p_type == PT_LOAD && !vec_push(&core->memory, part))
			return fail_memory(err);
		if (segment->p_type != PT_NOTE || core->notes.len)
			continue;
		if (part.size > LIMIT_SECTION_BYTES)
			return fail(err, DELTAC_TOO_LARGE, "its notes are past the limit of %u MiB",
				    LIMIT_SECTION_BYTES >> 20);
		if (!file_read_vec(&core->file, part.file_off, part.size, &core->notes, err))
			return false;
	}
	vec_sort(&core->memory, compare_u64);
	if (core->is_cut)
		warn_about(core->objects->target.compile.warn, core->file.path,
			   "it is cut short, so stacks may be too; raise `ulimit -c`");
	return true;
}

/*
 * Reads the build ID of the ELF file that was mapped at `start`. It is empty if there is none, or
 * if the first page or the note was not dumped. patchelf moves the note to the last segment.
 */
static struct build_id dumped_build_id(struct core *core, uint64_t start)
{
	uint8_t head[HEAD_BYTES] = { 0 }, notes[HEAD_BYTES];
	struct build_id id = { 0 };
	bool has_bias = false;
	Elf64_Ehdr header;
	uint64_t bias = 0;

	if (!read_memory(core, start, head, sizeof(head)) || memcmp(head, ELFMAG, SELFMAG) != 0)
		return id;
	memcpy(&header, head, sizeof(header));
	/* The first pass finds the bias. */
	for (int pass = 0; pass < 2; pass++) {
		struct cursor c = cursor_from(cursor_over(head, sizeof(head)), header.e_phoff);

		for (size_t i = 0; i < header.e_phnum && cursor_left(&c) >= sizeof(Elf64_Phdr);
		     i++) {
			Elf64_Phdr segment;
			size_t size;

			memcpy(&segment, cursor_take(&c, sizeof(segment)), sizeof(segment));
			size = MIN(segment.p_filesz, sizeof(notes));
			if (segment.p_type == PT_LOAD && !has_bias)
				bias = start - (segment.p_vaddr - segment.p_offset);
			has_bias |= segment.p_type == PT_LOAD;
			if (pass && segment.p_type == PT_NOTE &&
			    read_memory(core, segment.p_vaddr + bias, notes, size) &&
			    notes_build_id(cursor_over(notes, size), segment.p_align, &id))
				return id;
		}
	}
	return id;
}

static void gather_evidence(struct core *core, struct named *named, const struct mapping *mapping)
{
	struct object *object = named->object;

	if (!mapping->file_off && !named->build_id.size)
		named->build_id = dumped_build_id(core, mapping->start);
	if (object->is_usable && object_open(core->objects, object))
		evidence_add(&named->evidence, &object->image, mapping, read_memory, core);
}

static bool is_another_file(const struct core *core, const struct named *named)
{
	const struct object *object = named->object;

	if (!object->is_usable)
		return named->build_id.size && object->err.code == DELTAC_WRONG_TYPE;
	return object->image.arch != core->image.arch || evidence_refutes(&named->evidence) ||
	       (named->build_id.size && !named->evidence.has_same_id);
}

/* Marks the object unusable unless the file on disk is the one that the process had mapped. */
static void judge(const struct core *core, const struct named *named)
{
	const struct build_id *wanted = &named->build_id;
	struct object *object = named->object;
	char hex[2 * LIMIT_BUILD_ID_BYTES + 1];

	if (is_another_file(core, named))
		object->is_usable = fail(
			&object->err, DELTAC_MISMATCH,
			"not the file that the process ran, whose build ID was %s; name that file's root folder with --root",
			wanted->size ? text_hex(hex, wanted->bytes, wanted->size) : "not recorded");
	/* Two builds can agree in all that a core holds. With --root the user vouches for them. */
	else if (object->is_usable && !named->evidence.has_same_id && !core->root &&
		 (named->was_deleted ||
		  timespec_ns(object->status.st_mtim) > timespec_ns(core->file.stat.st_mtim)))
		object->is_usable = fail(
			&object->err, DELTAC_MISMATCH,
			"it was written after the process mapped it, and the core has no build ID to check it by; if it is the same file, give --root /");
}

static struct object *open_named(struct core *core, const char *name, bool is_embedded)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	size_t length = length_undeleted(name);
	struct deltac_error err = { 0 };
	struct object *object;
	struct stat status;
	char path[PATH_MAX];

	if (name_is_shared_memory(name)) {
		error_set(&err, DELTAC_WRONG_TYPE, 0, "shared memory");
		return objects_adopt(core->objects, name, &file, &err);
	}
	objects_make_room(core->objects, NULL);
	if (!path_format(path, "%s%.*s", core->root ?: "", (int)length, name) ||
	    (!is_embedded && stat(path, &status) != 0))
		error_set(&err, DELTAC_MISMATCH, 0,
			  "%s; name the root folder of its files with --root", strerror(errno));
	else if (!is_embedded && !S_ISREG(status.st_mode))
		error_set(&err, DELTAC_WRONG_TYPE, 0, "not a regular file");
	else
		file_open(&file, path, &err);
	object = objects_adopt(core->objects, path, &file, err.code ? &err : NULL);
	if (object)
		object_let_close(core->objects, object);
	return object;
}

/* Opens each path once, however often it is mapped. Returns NULL if memory runs out. */
static struct named *get_named(struct core *core, const char *name, bool is_embedded)
{
	uint32_t number = intern_add_string(&core->names, name);

	if (number == INTERN_NONE ||
	    (number == core->named.len &&
	     !vec_push(&core->named,
		       (struct named){ open_named(core, name, is_embedded),
				       .was_deleted = name[length_undeleted(name)] })))
		return NULL;
	return core->named.at[number].object ? &core->named.at[number] : NULL;
}

static bool maps_code(const struct mapping *mapping, const struct image *image)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (segment_is_code(&image->segments[i]) &&
		    mapping_overlaps(mapping, &image->segments[i]))
			return true;
	return false;
}

/*
 * Goes from a file to the embedded image that the VMA maps, if any, and adjusts the VMA's offset.
 * A loader maps an image's header below the rest, so data files need not be searched.
 */
static struct named *get_embedded(struct core *core, const char *name, struct mapping *mapping)
{
	struct named *outer = get_named(core, name, false), *inner;
	struct object *object = outer ? outer->object : NULL;
	bool was_deleted = name[length_undeleted(name)];
	char path[PATH_MAX];
	struct file file;

	if (!object || !mapping->file_off || !object_open(core->objects, object) ||
	    maps_code(mapping, &object->image))
		return outer;
	file = object->file;
	if (embedded_narrow(&file, mapping->file_off)) {
		outer->base = file.base;
		outer->size = file_size(&file);
	}
	if (mapping->file_off - outer->base >= outer->size ||
	    !embedded_join_path(path, name, length_undeleted(name), outer->base))
		return outer;
	mapping->file_off -= outer->base;
	inner = get_named(core, path, true);
	if (inner)
		inner->was_deleted |= was_deleted;
	return inner;
}

/* The note has no permissions, so a VMA of a usable ELF file is left out if it maps no code. */
static bool map_file(struct core *core, const struct mapping *mapping, struct object *object)
{
	if (object->is_usable && mapping->file_off &&
	    !vec_push(&core->followers, (struct follower){ *mapping, object }))
		return false;
	return (object->is_usable && !maps_code(mapping, &object->image)) ||
	       space_map(&core->snapshot->space, mapping, object);
}

/* Goes through the VMAs of an NT_FILE note: first to check their files, and then to add them. */
static bool visit_files(struct core *core, struct cursor c, bool are_checked)
{
	uint64_t count = cursor_u64(&c), page_size = cursor_u64(&c);
	struct cursor ranges = cursor_cut(&c, 24 * MIN(count, UINT32_MAX));

	while (cursor_left(&ranges)) {
		struct mapping mapping = { 0 };
		struct named *named;

		mapping.start = cursor_u64(&ranges);
		mapping.end = cursor_u64(&ranges);
		mapping.file_off = cursor_u64(&ranges) * page_size;
		named = get_embedded(core, cursor_string(&c), &mapping);
		if (!named)
			return false;
		if (mapping.start >= mapping.end)
			continue;
		if (!are_checked)
			gather_evidence(core, named, &mapping);
		else if (!map_file(core, &mapping, named->object))
			return false;
	}
	return true;
}

static bool map_files(struct core *core, struct cursor c)
{
	core->has_files = true;
	if (!visit_files(core, c, false))
		return false;
	vec_each (named, &core->named)
		judge(core, named);
	return visit_files(core, c, true);
}

static bool look_for_copy(struct core *core, const struct mapping *mapping)
{
	size_t next = vec_count_up_to(&core->followers, mapping->start);

	return next == core->followers.len ||
	       copies_find(&core->snapshot->space, mapping, &core->followers.at[next].mapping,
			   core->followers.at[next].object, read_memory, core);
}

/* Adds the executable VMAs that NT_FILE does not list: the vDSO, and anonymous code. */
static bool map_dumped_code(struct core *core)
{
	vec_sort(&core->followers, compare_u64);
	for (size_t i = 0; i < core->image.segment_count; i++) {
		const Elf64_Phdr *segment = &core->image.segments[i];
		struct mapping mapping = { .start = segment->p_vaddr,
					   .end = segment->p_vaddr + segment->p_memsz };
		scoped(file_close) struct file file = FILE_CLOSED;
		scoped_free byte_vec bytes = { 0 };
		struct object *object = NULL;
		struct deltac_error err;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    mapping.start >= mapping.end)
			continue;
		if (mapping.start == core->vdso && segment->p_filesz <= LIMIT_SECTION_BYTES &&
		    file_read_vec(&core->file, segment->p_offset, segment->p_filesz, &bytes,
				  &err) &&
		    file_from_memory(&file, bytes.at, bytes.len, VDSO_NAME, &err))
			object = objects_adopt(core->objects, VDSO_NAME, &file, NULL);
		if (!space_find(&core->snapshot->space, mapping.start) &&
		    (!space_map(&core->snapshot->space, &mapping, object) ||
		     (!object && !look_for_copy(core, &mapping))))
			return false;
	}
	return true;
}

static bool read_process_note(struct core *core, const struct note *note)
{
	struct cursor c = note->value, field;

	if (note->type == NT_FILE)
		return map_files(core, c);
	if (note->type == NT_PRPSINFO) {
		field = cursor_from(c, INFO_PID_AT);
		core->snapshot->pid = (pid_t)cursor_u32(&field);
		field = cursor_from(c, INFO_NAME_AT);
		memcpy(core->name, field.at, MIN(cursor_left(&field), sizeof(core->name) - 1));
	}
	while (note->type == NT_AUXV && cursor_left(&c)) {
		uint64_t type = cursor_u64(&c), value = cursor_u64(&c);

		if (type == AT_SYSINFO_EHDR)
			core->vdso = value;
		/* This string is at the top of the stack, which shows the address space's size. */
		if (type == AT_EXECFN)
			core->stack_top = value;
	}
	return true;
}

/* A thread's other register sets are in the notes that follow its NT_PRSTATUS. */
static uint64_t find_thread_pointer(const struct core *core, struct cursor registers,
				    struct cursor later)
{
	const struct trace_abi *abi = trace_abi_of(core->image.arch);
	struct note note = { .type = NT_PRSTATUS, .value = registers };

	while (note.type != abi->thread_pointer_set)
		if (!note_next(&later, 4, &note) || note.type == NT_PRSTATUS)
			return 0;
	cursor_take(&note.value, 8ULL * abi->thread_pointer_word);
	return cursor_u64(&note.value);
}

static bool walk_thread(struct core *core, struct cursor status, struct cursor later)
{
	struct walker walker = { .space = &core->snapshot->space,
				 .objects = core->objects,
				 .read = read_memory,
				 .context = core };
	struct cursor field = cursor_from(status, STATUS_PID_AT);
	struct thread_stack thread = { .tid = (pid_t)cursor_u32(&field) };
	uint64_t registers[REGISTER_WORDS];

	field = cursor_from(status, STATUS_REGISTERS_AT);
	for (size_t i = 0; i < REGISTER_WORDS; i++)
		registers[i] = cursor_u64(&field);
	memcpy(thread.name, core->name, sizeof(thread.name));
	if (!vec_reserve(&core->snapshot->threads, 1))
		return false;
	walker_start(&walker, core->image.arch, registers, core->stack_top);
	thread_walk(core->snapshot, &thread, &walker,
		    find_thread_pointer(core, cursor_from(status, STATUS_REGISTERS_AT), later));
	return vec_push(&core->snapshot->threads, thread);
}

bool snapshot_core(struct snapshot *snapshot, struct objects *objects, const char *path,
		   const char *root, struct deltac_error *err)
{
	scoped(core_free) struct core core = { snapshot, objects, root, .file = FILE_CLOSED };
	struct cursor notes;
	struct note note;

	if (!file_open(&core.file, path, err) || !image_open_core(&core.image, &core.file, err) ||
	    !read_segments(&core, err))
		return false;
	for (notes = cursor_over(core.notes.at, core.notes.len); note_next(&notes, 4, &note);)
		if (note_is_from(&note, "CORE") && !read_process_note(&core, &note))
			return fail_memory(err);
	if (!core.has_files)
		return fail(err, DELTAC_CORRUPT,
			    "it has no NT_FILE note to say which files were mapped");
	if (!map_dumped_code(&core) ||
	    (!core.is_cut && !space_check_core(&snapshot->space, objects, read_memory, &core)))
		return fail_memory(err);
	for (notes = cursor_over(core.notes.at, core.notes.len); note_next(&notes, 4, &note);)
		if (note_is_from(&note, "CORE") && note.type == NT_PRSTATUS &&
		    !walk_thread(&core, note.value, notes))
			return fail_memory(err);
	return snapshot->threads.len || fail(err, DELTAC_CORRUPT, "it has no threads");
}
