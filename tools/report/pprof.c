/* Writes the Profile message of pprof's profile.proto, compressed with gzip as it is encoded. */
#include <string.h>
#include <zlib.h>

#include "base/intern.h"
#include "base/text.h"
#include "report/formats.h"
#include "report/report.h"

/* Field numbers, by message. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
};
enum {
	TYPE_NAME = 1,
	TYPE_UNIT = 2
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	LABEL_NUMBER = 3
};
enum {
	MAPPING_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_NAMES,
	MAPPING_HAS_SOURCES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINES
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_SYSTEM_NAME = 3,
	FUNCTION_SOURCE = 4
};

enum {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2
};

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

/* Strings are indices in the string table. An ID is a number in an intern set, plus 1. */
struct mapping {
	uint32_t file, build_id;
};

struct function {
	uint32_t name, system_name, source;
};

/* Each but the innermost of a location has the ID of the line that was inlined into it. */
struct line {
	uint32_t function_id, number, inner_id;
};

struct location {
	uint64_t address;
	uint32_t mapping_id, outer_line_id;
};

/* A failed allocation sets `failed`, which is tested once, at the end. */
struct encoder {
	FILE *out;
	z_stream gzip;
	bool failed;
	byte_vec pending;     /* fields of the Profile that are yet to be compressed */
	byte_vec item, inner; /* a message within the Profile, and one within that */
	struct intern strings;
	struct intern mappings, functions, lines, locations;
	VEC(bool) has_lines; /* by the ID of a mapping */
};

static void encoder_free(struct encoder *enc)
{
	deflateEnd(&enc->gzip);
	vec_free(&enc->pending);
	vec_free(&enc->item);
	vec_free(&enc->inner);
	intern_free(&enc->strings);
	intern_free(&enc->mappings);
	intern_free(&enc->functions);
	intern_free(&enc->lines);
	intern_free(&enc->locations);
	vec_free(&enc->has_lines);
}

static void put_varint(struct encoder *enc, byte_vec *to, uint64_t value)
{
	do {
		enc->failed |= !vec_push(to, (value & 0x7f) | (value > 0x7f ? 0x80 : 0));
		value >>= 7;
	} while (value);
}

static void put_number(struct encoder *enc, byte_vec *to, unsigned field, uint64_t value)
{
	put_varint(enc, to, field << 3 | WIRE_VARINT);
	put_varint(enc, to, value);
}

static void put_bytes(struct encoder *enc, byte_vec *to, unsigned field, const void *bytes,
		      size_t size)
{
	put_varint(enc, to, field << 3 | WIRE_BYTES);
	put_varint(enc, to, size);
	enc->failed |= !vec_reserve(to, size);
	if (enc->failed || !size)
		return;
	memcpy(to->at + to->len, bytes, size);
	to->len += size;
}

static void compress_pending(struct encoder *enc, int flush)
{
	uint8_t chunk[16384];

	enc->gzip.next_in = enc->pending.at;
	enc->gzip.avail_in = enc->pending.len;
	do {
		enc->gzip.next_out = chunk;
		enc->gzip.avail_out = sizeof(chunk);
		deflate(&enc->gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - enc->gzip.avail_out, enc->out);
	} while (enc->gzip.avail_out == 0);
	enc->pending.len = 0;
}

static void end_inner(struct encoder *enc, unsigned field)
{
	put_bytes(enc, &enc->item, field, enc->inner.at, enc->inner.len);
	enc->inner.len = 0;
}

static void end_item(struct encoder *enc, unsigned field)
{
	put_bytes(enc, &enc->pending, field, enc->item.at, enc->item.len);
	enc->item.len = 0;
	compress_pending(enc, Z_NO_FLUSH);
}

/* Protobuf fields may come in any order, so a string is written out when it is first used. */
static uint32_t string_index(struct encoder *enc, const char *text)
{
	uint32_t known = enc->strings.count, index = intern_add_string(&enc->strings, text);
	scoped_free char *utf8 = index == known ? text_escape(text) : NULL;

	if (utf8)
		put_bytes(enc, &enc->pending, PROFILE_STRING, utf8, strlen(utf8));
	else if (index >= known)
		enc->failed = true;
	return index;
}

static uint32_t id_in(struct encoder *enc, struct intern *set, const void *item)
{
	uint32_t number = intern_add(set, item);

	enc->failed |= number == INTERN_NONE;
	return number + 1;
}

static uint32_t mapping_id(struct encoder *enc, const struct profile_frame *frame)
{
	struct mapping mapping;

	mapping.file = string_index(enc, frame->file);
	mapping.build_id = string_index(enc, frame->build_id);
	return id_in(enc, &enc->mappings, &mapping);
}

static uint32_t line_id(struct encoder *enc, const struct profile_frame *frame, uint32_t inner_id)
{
	struct function function;

	function.name = string_index(enc, frame->function);
	function.system_name = string_index(enc, frame->system_name ?: "");
	function.source = string_index(enc, frame->source ?: "");
	return id_in(
		enc, &enc->lines,
		&(struct line){ id_in(enc, &enc->functions, &function), frame->line, inner_id });
}

static uint32_t location_id(struct encoder *enc, uint32_t line, uint32_t mapping, uint64_t address)
{
	return id_in(enc, &enc->locations, &(struct location){ address, mapping, line });
}

/* A physical frame and those inlined into it are one location. The inlined ones get ID 0. */
static void number_locations(struct encoder *enc, const struct profile *profile, uint32_t *ids)
{
	uint32_t line = 0;

	for (size_t i = 0; i < profile->frames.len; i++) {
		const struct profile_frame *frame = &profile->frames.at[i];
		uint32_t mapping = mapping_id(enc, frame);

		line = line_id(enc, frame, line);
		while (enc->has_lines.len <= mapping && !enc->failed)
			enc->failed = !vec_push(&enc->has_lines, false);
		if (frame->source && !enc->failed)
			enc->has_lines.at[mapping] = true;
		if (frame->kind == FRAME_INLINED)
			continue;
		/* One address in the kernel or in a module would give away where KASLR put it. */
		ids[i] = location_id(enc, line, mapping, frame->is_kernel ? 0 : frame->address);
		line = 0;
	}
}

static void put_type(struct encoder *enc, unsigned field, const char *name, const char *unit)
{
	put_number(enc, &enc->item, TYPE_NAME, string_index(enc, name));
	put_number(enc, &enc->item, TYPE_UNIT, string_index(enc, unit));
	end_item(enc, field);
}

static void put_header(struct encoder *enc, const struct profile *profile)
{
	/* The format demands that string 0 be empty. */
	string_index(enc, "");
	if (!profile->is_off_cpu)
		put_type(enc, PROFILE_SAMPLE_TYPE, profile->period_ns ? "samples" : "calls",
			 "count");
	if (profile->is_off_cpu) {
		put_type(enc, PROFILE_SAMPLE_TYPE, "off_cpu", "microseconds");
		put_type(enc, PROFILE_PERIOD_TYPE, "off_cpu", "microseconds");
	} else if (profile->period_ns) {
		put_type(enc, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
		put_type(enc, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
	} else {
		put_type(enc, PROFILE_PERIOD_TYPE, "calls", "count");
	}
	put_number(enc, &enc->pending, PROFILE_PERIOD, profile->period_ns ?: 1);
	put_number(enc, &enc->pending, PROFILE_TIME, profile->start_ns);
	put_number(enc, &enc->pending, PROFILE_DURATION, profile->duration_ns);
	if (profile->title)
		put_number(enc, &enc->pending, PROFILE_COMMENT, string_index(enc, profile->title));
}

/*
 * pprof takes the first mapping to be the main executable. If the profile does not name that,
 * it is the file of the root frame of the most frequent whole stack.
 */
static void map_program_first(struct encoder *enc, const struct profile *profile)
{
	struct profile_frame program = { .file = profile->program, .build_id = "" };
	uint64_t most = 0;

	vec_each (frame, &profile->frames)
		if (profile->program && strcmp(frame->file, profile->program) == 0)
			program = *frame;
	vec_each (stack, &profile->stacks) {
		if (profile->program || stack->incomplete || !stack->depth || stack->count <= most)
			continue;
		program = profile->frames.at[stack->frames[stack->depth - 1]];
		most = stack->count;
	}
	if (program.file)
		mapping_id(enc, &program);
}

static void put_id_label(struct encoder *enc, const char *key, pid_t id)
{
	if (!id)
		return;
	put_number(enc, &enc->inner, LABEL_KEY, string_index(enc, key));
	put_number(enc, &enc->inner, LABEL_NUMBER, id);
	end_inner(enc, SAMPLE_LABEL);
}

static void put_label(struct encoder *enc, const char *key, const char *text)
{
	if (!text)
		return;
	put_number(enc, &enc->inner, LABEL_KEY, string_index(enc, key));
	put_number(enc, &enc->inner, LABEL_TEXT, string_index(enc, text));
	end_inner(enc, SAMPLE_LABEL);
}

static void put_hex_label(struct encoder *enc, const char *key, const uint8_t *bytes, size_t size)
{
	static const struct deltac_span none;
	char hex[2 * sizeof(none) + 1];

	if (memcmp(bytes, &none, size) != 0)
		put_label(enc, key, text_hex(hex, bytes, size));
}

bool report_has_label(const char *key)
{
	static const char *const keys[] = { "command",	 "pid",	     "tid",	"cgroup",
					    "container", "trace_id", "span_id", "transaction_id" };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (strcmp(key, keys[i]) == 0)
			return true;
	return false;
}

static void put_labels(struct encoder *enc, const struct profile_stack *stack,
		       const string_vec *shared)
{
	const struct deltac_span *span = stack->span;

	put_label(enc, "command", stack->command);
	put_id_label(enc, "pid", stack->pid);
	put_id_label(enc, "tid", stack->tid);
	put_label(enc, "cgroup", stack->cgroup);
	put_label(enc, "container", stack->container);
	for (size_t i = 0; i + 1 < shared->len; i += 2)
		put_label(enc, shared->at[i], shared->at[i + 1]);
	if (!span)
		return;
	put_hex_label(enc, "trace_id", span->trace_id, sizeof(span->trace_id));
	put_hex_label(enc, "span_id", span->span_id, sizeof(span->span_id));
	put_hex_label(enc, "transaction_id", span->transaction_id, sizeof(span->transaction_id));
}

static void put_sample(struct encoder *enc, const struct profile *profile,
		       const struct profile_stack *stack, const uint32_t *location_ids)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (location_ids[stack->frames[i]])
			put_varint(enc, &enc->inner, location_ids[stack->frames[i]]);
	if (stack->incomplete) {
		char name[256];

		snprintf(name, sizeof(name), INCOMPLETE_FORMAT, stack->incomplete);
		put_varint(enc, &enc->inner,
			   location_id(enc,
				       line_id(enc, &(struct profile_frame){ .function = name }, 0),
				       0, 0));
	}
	end_inner(enc, SAMPLE_LOCATIONS);
	put_number(enc, &enc->item, SAMPLE_VALUE, stack->count);
	if (profile->period_ns)
		put_number(enc, &enc->item, SAMPLE_VALUE, stack->count * profile->period_ns);
	put_labels(enc, stack, &profile->labels);
	end_item(enc, PROFILE_SAMPLE);
}

/* The innermost comes first. */
static void put_lines(struct encoder *enc, uint32_t id)
{
	const struct line *line = intern_at(&enc->lines, id - 1);

	if (line->inner_id)
		put_lines(enc, line->inner_id);
	put_number(enc, &enc->inner, LINE_FUNCTION, line->function_id);
	put_number(enc, &enc->inner, LINE_NUMBER, line->number);
	end_inner(enc, LOCATION_LINE);
}

static void put_tables(struct encoder *enc)
{
	/* Addresses have no load bias, so each mapping starts at 0 and has no upper limit. */
	for (uint32_t i = 0; i < enc->mappings.count; i++) {
		const struct mapping *mapping = intern_at(&enc->mappings, i);
		bool has_lines = i + 1 < enc->has_lines.len && enc->has_lines.at[i + 1];

		put_number(enc, &enc->item, MAPPING_ID, i + 1);
		put_number(enc, &enc->item, MAPPING_LIMIT, UINT64_MAX);
		put_number(enc, &enc->item, MAPPING_FILE, mapping->file);
		put_number(enc, &enc->item, MAPPING_BUILD_ID, mapping->build_id);
		put_number(enc, &enc->item, MAPPING_HAS_NAMES, true);
		for (unsigned int field = MAPPING_HAS_SOURCES; field <= MAPPING_HAS_INLINES;
		     field++)
			put_number(enc, &enc->item, field, has_lines);
		end_item(enc, PROFILE_MAPPING);
	}
	for (uint32_t i = 0; i < enc->locations.count; i++) {
		const struct location *location = intern_at(&enc->locations, i);

		put_number(enc, &enc->item, LOCATION_ID, i + 1);
		put_number(enc, &enc->item, LOCATION_MAPPING, location->mapping_id);
		put_number(enc, &enc->item, LOCATION_ADDRESS, location->address);
		put_lines(enc, location->outer_line_id);
		end_item(enc, PROFILE_LOCATION);
	}
	for (uint32_t i = 0; i < enc->functions.count; i++) {
		const struct function *function = intern_at(&enc->functions, i);

		put_number(enc, &enc->item, FUNCTION_ID, i + 1);
		put_number(enc, &enc->item, FUNCTION_NAME, function->name);
		put_number(enc, &enc->item, FUNCTION_SYSTEM_NAME, function->system_name);
		put_number(enc, &enc->item, FUNCTION_SOURCE, function->source);
		end_item(enc, PROFILE_FUNCTION);
	}
}

bool pprof_write(const struct profile *profile, FILE *out, struct deltac_error *err)
{
	scoped_free uint32_t *location_ids = calloc(profile->frames.len + 1, sizeof(*location_ids));
	scoped(encoder_free) struct encoder enc = {
		.out = out,
		.mappings = INTERN_OF(struct mapping),
		.functions = INTERN_OF(struct function),
		.lines = INTERN_OF(struct line),
		.locations = INTERN_OF(struct location),
	};

	if (!location_ids ||
	    deflateInit2(&enc.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return fail_memory(err);
	put_header(&enc, profile);
	map_program_first(&enc, profile);
	number_locations(&enc, profile, location_ids);
	vec_each (stack, &profile->stacks)
		put_sample(&enc, profile, stack, location_ids);
	if (!enc.failed)
		put_tables(&enc);
	if (enc.failed)
		return fail_memory(err);
	compress_pending(&enc, Z_FINISH);
	return report_flush(out, err);
}
