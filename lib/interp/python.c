/* Finds CPython's version and state in a program or in libpython, and checks its build. */
#include "arch/decode.h"
#include "ehframe/records.h"
#include "elf/dynamic.h"
#include "elf/symtab.h"
#include "interp/runtime.h"

#define LOST "its Python frames are left out: "
#define FIRST_TO_PUBLISH 13
#define MAX_LOOP_BYTES (1U << 20)

/* The start of _PyRuntime, from 3.13 on. What follows differs with each minor version. */
struct debug_offsets {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

static const struct python_version {
	unsigned int minor;
	struct deltac_python_offsets fixed;
	/* Where _Py_DebugOffsets holds an offset, or 0. */
	struct deltac_python_offsets published;
} versions[] = {
#include "interp/python_versions.inc"
};

/* A program that is linked statically exports nothing, but may have kept its symbol table. */
static bool find_unexported(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	scoped(symtab_free) struct symtab symtab = { 0 };

	symtab_read(&symtab, image, ".symtab", &(struct deltac_error){ 0 });
	vec_each (found, &symtab.symbols) {
		if (strcmp(symtab_name(&symtab, found), name) == 0) {
			*symbol = *found;
			return true;
		}
	}
	return false;
}

static bool find_symbol(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	return dynamic_symbol(image, name, symbol) ||
	       (image_section(image, ".PyRuntime") && find_unexported(image, name, symbol));
}

/* As PY_VERSION_HEX, or 0. Before Py_Version, only a release's new functions tell. */
static uint32_t find_version(const struct image *image)
{
	uint32_t version = 0;
	Elf64_Sym symbol;

	if (find_symbol(image, "Py_Version", &symbol))
		image_peek(image, symbol.st_value, &version, sizeof(version));
	else if (find_symbol(image, "Py_NewRef", &symbol))
		version = 0x030a00f0;
	else if (find_symbol(image, "PyFrame_GetCode", &symbol))
		version = 0x030900f0;
	return version;
}

static bool read_published(const struct image *image, const struct python_version *known,
			   struct deltac_runtime *runtime)
{
	const uint16_t *places = (const uint16_t *)&known->published;
	uint16_t *offsets = (uint16_t *)&runtime->python;

	for (size_t i = 0; i < sizeof(runtime->python) / sizeof(*offsets); i++) {
		uint64_t offset = offsets[i];

		if ((places[i] &&
		     !image_peek(image, runtime->state + places[i], &offset, sizeof(offset))) ||
		    offset > UINT16_MAX)
			return false;
		offsets[i] = offset;
	}
	/* The few offsets that are not published go with these sizes. */
	return runtime->python.code_bytes == known->fixed.code_bytes &&
	       runtime->python.ascii_bytes == known->fixed.ascii_bytes;
}

/* A build with Py_TRACE_REFS, or with patches of its own, has objects of other sizes. */
static bool has_usual_code_objects(const struct image *image, const struct deltac_runtime *runtime)
{
	Elf64_Sym type;
	uint64_t size;

	return find_symbol(image, "PyCode_Type", &type) &&
	       image_peek(image, type.st_value + DELTAC_PYTHON_BASICSIZE_AT, &size, sizeof(size)) &&
	       size == runtime->python.code_bytes;
}

/* A function with a stack frame makes no conditional tail call, so this leads to its cold part. */
static uint64_t first_branch_out(const struct image *image, struct range hot)
{
	scoped_free byte_vec code = { 0 };
	struct deltac_error ignored;
	struct insn insn;

	if (hot.end - hot.start > MAX_LOOP_BYTES || !image_read(image, hot, &code, &ignored))
		return 0;
	for (size_t at = 0; at < code.len; at += insn.size) {
		decode(image->arch, code.at + at, code.len - at, hot.start + at, &insn);
		if (insn.flow == FLOW_BRANCH && (insn.target < hot.start || insn.target >= hot.end))
			return insn.target;
	}
	return 0;
}

/* A stripped file has no symbol for it, but it has an FDE of its own. */
static void find_cold_part(const struct image *image, struct deltac_runtime *runtime)
{
	uint64_t inside = first_branch_out(
		image, (struct range){ runtime->loops[0].start, runtime->loops[0].end });
	scoped(frames_free) frame_vec frames = { 0 };
	scoped(records_free) struct records records = { 0 };
	struct deltac_error ignored;
	const struct fde *fde;
	size_t before;

	if (!inside || !frames_read(image, &frames, &ignored) || !frames.len ||
	    !records_find(&records, image, frames.at, &ignored) ||
	    !(before = vec_count_up_to(&records.fdes, inside)))
		return;
	fde = &records.fdes.at[before - 1];
	if (inside - fde->start < fde->size) {
		runtime->loops[1].start = fde->start;
		runtime->loops[1].end = fde->start + fde->size;
	}
}

static bool choose_offsets(const struct image *image, struct deltac_runtime *runtime,
			   struct deltac_error *err)
{
	const struct python_version *known = NULL;
	struct debug_offsets debug = { 0 };
	bool publishes = image_peek(image, runtime->state, &debug, sizeof(debug)) &&
			 memcmp(debug.cookie, "xdebugpy", sizeof(debug.cookie)) == 0;
	uint32_t version = publishes ? debug.version : find_version(image);
	unsigned int major = version >> 24, minor = version >> 16 & 0xff;

	for (size_t i = 0; i < ARRAY_LEN(versions); i++)
		known = major == 3 && versions[i].minor == minor ? &versions[i] : known;
	if (!known)
		return fail(err, DELTAC_UNSUITABLE, LOST "%s, and deltac knows 3.%u to 3.%u",
			    version ? "it is a newer CPython"
				    : "it is an older CPython, or one without symbols",
			    versions[0].minor, versions[ARRAY_LEN(versions) - 1].minor);
	/* The release level. Structs are frozen from the first candidate on. */
	if ((version >> 4 & 0xf) < 0xc)
		return fail(err, DELTAC_UNSUITABLE, LOST "it is an alpha or beta of CPython 3.%u",
			    minor);
	if (publishes && debug.is_free_threaded)
		return fail(err, DELTAC_UNSUITABLE, LOST "it is a free-threaded CPython");
	runtime->version = minor;
	runtime->python = known->fixed;
	return (minor >= FIRST_TO_PUBLISH ? publishes && read_published(image, known, runtime)
					  : has_usual_code_objects(image, runtime)) ||
	       fail(err, DELTAC_UNSUITABLE, LOST "its objects are not those of CPython 3.%u",
		    minor);
}

bool runtime_find_python(const struct image *image, struct deltac_runtime *runtime,
			 struct deltac_error *err)
{
	const Elf64_Shdr *section = image_section(image, ".PyRuntime");
	Elf64_Sym loop = { 0 }, state = { 0 };

	if (!find_symbol(image, "_PyEval_EvalFrameDefault", &loop)) {
		if (!section)
			return true;
		loop = (Elf64_Sym){ 0 };
	}
	if (section)
		runtime->state = section->sh_addr;
	else if (find_symbol(image, "_PyRuntime", &state))
		runtime->state = state.st_value;
	if (!choose_offsets(image, runtime, err))
		return false;
	runtime->interpreter = DELTAC_INTERPRETER_PYTHON;
	runtime->loops[0].start = loop.st_value;
	runtime->loops[0].end = loop.st_value + loop.st_size;
	/* Later versions record their entry frames, but for the deepest stacks. */
	if (runtime->version == 9)
		find_cold_part(image, runtime);
	return true;
}
