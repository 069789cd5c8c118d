/* Takes V8's layout from the constants v8dbg_* that it exports for debuggers. */
#include <stdio.h>
#include <string.h>

#include "elf/dynamic.h"
#include "runtimes/functions.h"
#include "runtimes/runtime.h"

#define OLDEST 10
#define NEWEST 14
#define MIN_BUILTIN_BYTES (256U << 10)
#define MAX_BYTECODES 256

#define MEMBER(name) offsetof(struct deltac_node_layout, name)

/* Of two that a file has, the later one counts. `fallback` is for the versions that have neither.
 */
static const struct {
	size_t member;
	uint16_t fallback;
	const char *names[3];
} constants[] = {
	{ MEMBER(type_function), 0, { "type_JSFunction__JS_FUNCTION_TYPE" } },
	{ MEMBER(type_shared), 0, { "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE" } },
	{ MEMBER(type_scope), 0, { "type_ScopeInfo__SCOPE_INFO_TYPE" } },
	{ MEMBER(type_script), 0, { "type_Script__SCRIPT_TYPE" } },
	{ MEMBER(type_bytecode), 0, { "type_BytecodeArray__BYTECODE_ARRAY_TYPE" } },
	{ MEMBER(type_code), 0, { "type_Code__CODE_TYPE" } },
	{ MEMBER(type_stream),
	  0,
	  { "type_Code__CODE_TYPE", "type_InstructionStream__INSTRUCTION_STREAM_TYPE" } },
	{ MEMBER(type_bytes), 0, { "type_ByteArray__BYTE_ARRAY_TYPE" } },
	{ MEMBER(type_trusted_bytes),
	  0,
	  { "type_ByteArray__BYTE_ARRAY_TYPE", "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE" } },
	{ MEMBER(function_shared), 0, { "class_JSFunction__shared__SharedFunctionInfo" } },
	{ MEMBER(shared_name),
	  0,
	  { "class_SharedFunctionInfo__name_or_scope_info__Object",
	    "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
	    "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_" } },
	{ MEMBER(shared_script),
	  0,
	  { "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
	    "class_SharedFunctionInfo__script__Tagged_HeapObject_" } },
	{ MEMBER(bytecode_data), 0, { "class_BytecodeArray__data__uintptr_t" } },
	{ MEMBER(code_flags), 48, { "class_Code__flags__uint32_t" } },
	{ MEMBER(code_size), 56, { "class_Code__instruction_size__int" } },
	{ MEMBER(code_start),
	  40,
	  { "class_Code__instruction_start__uintptr_t",
	    "class_Code__instruction_start__Address" } },
	{ MEMBER(scope_variables), 0, { "scopeinfo_idx_first_vars" } },
	{ MEMBER(deopt_literals), 2, { "DeoptimizationDataLiteralArrayIndex" } },
	{ MEMBER(deopt_inlinings), 7, { "DeoptimizationDataInliningPositionsIndex" } },
	{ MEMBER(kind_interpreted), 0, { "CodeKindInterpretedFunction" } },
	{ MEMBER(kind_baseline), 0, { "CodeKindBaseline" } },
};

/* A walk takes these for granted. A V8 with compressed pointers, as in Chromium, has others. */
static const struct {
	const char *name;
	int32_t value;
} assumed[] = {
	{ "TaggedSize", 8 },
	{ "SmiShiftSize", 31 },
	{ "class_Map__instance_type__uint16_t", DELTAC_V8_MAP_TYPE_AT },
	{ "class_FixedArray__data__uintptr_t", DELTAC_V8_ARRAY_DATA_AT },
	{ "class_String__length__int32_t", DELTAC_V8_STRING_LENGTH_AT },
	{ "class_Script__name__Object", DELTAC_V8_SCRIPT_NAME_AT },
	{ "class_Script__line_ends__Object", DELTAC_V8_SCRIPT_ID_AT - 8 },
	{ "bit_field3_is_dictionary_map_shift", DELTAC_V8_MAP_IS_DICTIONARY_BIT },
	{ "off_fp_function", DELTAC_V8_FUNCTION_AT + 16 },
	{ "off_fp_bytecode_offset", DELTAC_V8_BYTECODE_OFFSET_AT + 16 },
};

/* 0 if the file does not export it. */
static int32_t exported_int(const struct image *image, const char *prefix, const char *name)
{
	struct range range;
	int32_t value = 0;
	char whole[128];

	snprintf(whole, sizeof(whole), "%s%s", prefix, name);
	range = runtime_export(image, whole);
	return range.end && image_peek(image, range.start, &value, sizeof(value)) ? value : 0;
}

static bool read_constants(const struct image *image, struct deltac_node_layout *layout)
{
	bool fits = true;

	for (size_t i = 0; i < ARRAY_LEN(constants); i++) {
		uint16_t value = constants[i].fallback;

		for (size_t k = 0; k < ARRAY_LEN(constants[i].names) && constants[i].names[k]; k++)
			value = exported_int(image, "v8dbg_", constants[i].names[k]) ?: value;
		memcpy((char *)layout + constants[i].member, &value, sizeof(value));
		fits &= value != 0;
	}
	for (size_t i = 0; i < ARRAY_LEN(assumed); i++)
		fits &= exported_int(image, "v8dbg_", assumed[i].name) == assumed[i].value;
	return fits;
}

/* The table for narrow operands begins with the prefixes and the breakpoints, and so does the next.
 */
static void find_bytecode_sizes(const struct image *image, struct deltac_node_layout *layout)
{
	static const uint8_t narrow[] = { 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6 },
			     wide[] = { 1, 1, 1, 1, 1, 3, 5, 7, 9 };
	const uint64_t first = runtime_find_constant(image, 0, narrow, sizeof(narrow));
	uint8_t bytes[MAX_BYTECODES + sizeof(wide)];
	const uint8_t *second;

	if (first && image_peek(image, first, bytes, sizeof(bytes)) &&
	    (second = memmem(bytes, sizeof(bytes), wide, sizeof(wide)))) {
		layout->bytecode_sizes = first;
		layout->bytecode_count = second - bytes;
	}
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	struct deltac_node_layout *layout = (struct deltac_node_layout *)runtime->own;
	scoped(functions_free) struct functions functions = { .image = image };
	struct range builtins;

	if (!exported_int(image, "v8dbg_", "SmiTagMask"))
		return true;
	runtime->version = exported_int(image, "", "_ZN2v88internal7Version6major_E");
	if (runtime->version < OLDEST || runtime->version > NEWEST)
		return fail(err, DELTAC_UNSUITABLE,
			    "it is V8 %u, and deltac knows %d to %d, of node 18 to 26",
			    runtime->version, OLDEST, NEWEST);
	/* No symbol need tell where they lie, but nothing else in the file lacks CFI for long. */
	builtins = functions_largest_gap(&functions);
	if (!read_constants(image, layout) || builtins.end - builtins.start < MIN_BUILTIN_BYTES)
		return fail(err, DELTAC_UNSUITABLE, "its objects are not those of node's V8 %u",
			    runtime->version);
	runtime->has_builtins = true;
	runtime->loops[0].start = builtins.start;
	runtime->loops[0].end = builtins.end;
	/* V8 publishes neither of these. */
	layout->code_positions = runtime->version >= 12 ? 16 : 24;
	layout->bytecode_positions = runtime->version >= 12 ? 24 : 32;
	find_bytecode_sizes(image, layout);
	return true;
}

static const char *name_function(const struct name_texts *texts, struct string_pool *pool)
{
	(void)pool;
	return texts->parts[DELTAC_FUNCTION] ?: "(anonymous)";
}

const struct runtime runtime_node = {
	.language = "JavaScript",
	.mark = "j",
	.find = find,
	.name_function = name_function,
};
