/*
 * The walker's global functions need BTF, and a program has only one. So types for them go after
 * the tool's own, whose IDs stay. The verifier asks only for the size of what a parameter points
 * to.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload.h"

#define MAGIC_AND_VERSION 0x1eb9f
#define SIGNED_32_BITS (1 << 24 | 32)
#define FIRST_LINE (1 << 10)

enum kind {
	KIND_INT = 1,
	KIND_POINTER,
	KIND_STRUCT = 4,
	KIND_FUNCTION = 12,
	KIND_PROTOTYPE,
};

/* By kind: the words that follow a type's first three, and those for each of its members. */
static const struct {
	uint8_t own, member;
} extra_words[32] = {
	[1] = { 1, 0 },	 [3] = { 3, 0 },  [4] = { 0, 3 },  [5] = { 0, 3 },  [6] = { 0, 2 },
	[13] = { 0, 2 }, [14] = { 1, 0 }, [15] = { 0, 3 }, [17] = { 1, 0 }, [19] = { 0, 3 },
};

struct header {
	uint32_t magic, size, types_at, types_size, strings_at, strings_size;
};

struct function_record {
	uint32_t insn, type;
};

struct line_record {
	uint32_t insn, file, text, line_and_column;
};

/* `file` begins with room for the header, and has the types. */
struct builder {
	FILE *file, *strings;
	uint32_t last_id, integer;
};

static uint32_t add_string(struct builder *b, const char *text)
{
	uint32_t at = ftell(b->strings);

	fwrite(text, 1, strlen(text) + 1, b->strings);
	return at;
}

static void add_words(struct builder *b, uint32_t first, uint32_t second)
{
	fwrite((uint32_t[]){ first, second }, sizeof(uint32_t), 2, b->file);
}

static uint32_t add_type(struct builder *b, uint32_t name, enum kind kind, uint32_t members,
			 uint32_t size_or_type)
{
	add_words(b, name, kind << 24 | members);
	fwrite(&size_or_type, sizeof(size_or_type), 1, b->file);
	return ++b->last_id;
}

static uint32_t add_function(struct builder *b, const struct walker_function *function)
{
	uint32_t name = add_string(b, function->name), types[5], prototype;

	for (uint32_t i = 0; i < function->parameter_count; i++) {
		uint32_t size = function->pointee_sizes[i];

		/* Linux 6.1 takes a struct without a name for a tracing program's context. */
		types[i] = size ? add_type(b, 0, KIND_POINTER, 0,
					   add_type(b, name, KIND_STRUCT, 0, size))
				: b->integer;
	}
	prototype = add_type(b, 0, KIND_PROTOTYPE, function->parameter_count, b->integer);
	for (uint32_t i = 0; i < function->parameter_count; i++)
		add_words(b, name, types[i]);
	return add_type(b, name, KIND_FUNCTION, function->is_global, prototype);
}

static int copy_tools_btf(struct builder *b, int fd)
{
	struct {
		void *data;
		uint32_t size, id;
	} info = { 0 };
	int status = (int)real_info(fd, &info, sizeof(info));
	const struct header *header;

	if (status)
		return status;
	header = info.data = calloc(1, info.size);
	status = header ? (int)real_info(fd, &info, sizeof(info)) : -ENOMEM;
	if (!status) {
		const char *body = (const char *)header + header->size;
		const uint32_t *types = (const uint32_t *)(body + header->types_at);

		for (uint32_t at = 0, kind; at < header->types_size / 4; b->last_id++) {
			kind = types[at + 1] >> 24 & 31;
			at += 3 + extra_words[kind].own +
			      extra_words[kind].member * (types[at + 1] & 0xffff);
		}
		fwrite(types, 1, header->types_size, b->file);
		fwrite(body + header->strings_at, 1, header->strings_size, b->strings);
	}
	free((void *)header);
	return status;
}

/* A tool without BTF gets a type for its functions, with the name that the kernel shows for it. */
static void describe_tool(struct builder *b, struct load_attr *attr, const struct linked *linked)
{
	struct function_record *records = (void *)attr->functions;
	struct walker_function function = { 0 };
	uint32_t type;

	for (size_t i = 0; i < sizeof(attr->name) && (!i || attr->name[i]); i++)
		function.name[i] =
			(i ? isalnum : isalpha)((uint8_t)attr->name[i]) ? attr->name[i] : '_';
	type = add_function(b, &function);
	for (uint32_t at = 0; at < linked->tool_count; at++)
		if (linked->roles[at] & ROLE_FUNCTION_START)
			records[attr->function_count++] =
				(struct function_record){ linked->places[at], type };
}

/* Each kind of record begins with its instruction. The tool's may be longer than ours. */
static void move_records(uint64_t to, uint32_t size, uint64_t from, uint32_t stride, uint32_t count,
			 const struct linked *linked)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t *record = memcpy((char *)to + i * size, (char *)from + i * stride, size);

		*record = linked->places[*record];
	}
}

static int add_records(struct builder *b, struct load_attr *attr, const struct load_attr *tool,
		       const struct linked *linked)
{
	struct function_record *functions = (void *)attr->functions;
	struct line_record *lines = (void *)attr->lines;
	uint32_t source;
	int status = 0;

	if (tool->function_count || tool->line_count)
		status = copy_tools_btf(b, (int)tool->btf_fd);
	else
		add_string(b, "");
	source = add_string(b, "deltac");
	b->integer = add_type(b, add_string(b, "int"), KIND_INT, 0, 4);
	fwrite(&(uint32_t){ SIGNED_32_BITS }, sizeof(uint32_t), 1, b->file);
	move_records(attr->functions, attr->function_size, tool->functions, tool->function_size,
		     tool->function_count, linked);
	move_records(attr->lines, attr->line_size, tool->lines, tool->line_size, tool->line_count,
		     linked);
	if (!tool->function_count)
		describe_tool(b, attr, linked);
	for (uint32_t i = 0; i < shared->code.function_count; i++) {
		const struct walker_function *function = &shared->code.functions[i];
		const uint32_t start = linked->places[linked->tool_count + function->start];

		if (!linked->uses[i])
			continue;
		functions[attr->function_count++] =
			(struct function_record){ start, add_function(b, function) };
		/* If any function has lines, each must. */
		if (tool->line_count)
			lines[attr->line_count++] =
				(struct line_record){ start, source, 0, FIRST_LINE };
	}
	return status;
}

static int load_btf(char *data, size_t size, size_t strings_size)
{
	const uint32_t types_size = size - sizeof(struct header) - strings_size;
	const uint64_t attr[] = { (uintptr_t)data, 0, size };

	*(struct header *)data =
		(struct header){ MAGIC_AND_VERSION, sizeof(struct header), 0, types_size,
				 types_size,	    strings_size };
	return (int)real_bpf(CALL_BTF_LOAD, attr, sizeof(attr));
}

int btf_extend(struct load_attr *attr, const struct load_attr *tool, const struct linked *linked)
{
	char *data = NULL, *strings = NULL;
	size_t size, strings_size;
	struct builder b = { .file = open_memstream(&data, &size),
			     .strings = open_memstream(&strings, &strings_size) };
	int status = -ENOMEM;

	attr->function_size = sizeof(struct function_record);
	attr->line_size = sizeof(struct line_record);
	attr->functions =
		(uintptr_t)calloc(linked->tool_count + WALKER_MAX_FUNCTIONS, attr->function_size);
	attr->lines = (uintptr_t)calloc(tool->line_count + WALKER_MAX_FUNCTIONS, attr->line_size);
	if (b.file && b.strings && attr->functions && attr->lines) {
		fwrite(&(struct header){ 0 }, sizeof(struct header), 1, b.file);
		status = add_records(&b, attr, tool, linked);
	}
	if (b.strings &&
	    (fclose(b.strings) != 0 || (!status && !fwrite(strings, strings_size, 1, b.file))))
		status = -ENOMEM;
	if (b.file && fclose(b.file) != 0)
		status = -ENOMEM;
	attr->btf_fd = status = status ?: load_btf(data, size, strings_size);
	free(data);
	free(strings);
	return status < 0 ? status : 0;
}
