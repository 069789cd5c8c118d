/* Finds CPython's version and state in a program or in libpython, and checks its build. */
#include "elf/dynamic.h"
#include "runtimes/functions.h"
#include "runtimes/runtime.h"

#define FIRST_TO_PUBLISH 13

/* The start of _PyRuntime, from 3.13 on. What follows differs with each minor version. */
struct debug_offsets {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

static const struct python_version {
	unsigned int minor;
	struct deltac_python_layout fixed;
	/* Where _Py_DebugOffsets holds an offset, or 0. */
	struct deltac_python_layout published;
} versions[] = {
#include "runtimes/python/versions.inc"
};

static struct deltac_python_layout *layout_of(struct deltac_runtime *runtime)
{
	return (struct deltac_python_layout *)runtime->own;
}

/* A program that is linked statically exports nothing, but may have kept its symbol table. */
static bool find_symbol(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	return image_section(image, ".PyRuntime") ? runtime_symbol(image, name, symbol)
						  : dynamic_symbol(image, name, symbol);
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
	uint16_t *offsets = (uint16_t *)runtime->own;

	for (size_t i = 0; i < offsetof(struct deltac_python_layout, runtime) / sizeof(*offsets);
	     i++) {
		uint64_t offset = offsets[i];

		if ((places[i] && !image_peek(image, layout_of(runtime)->runtime + places[i],
					      &offset, sizeof(offset))) ||
		    offset > UINT16_MAX)
			return false;
		offsets[i] = offset;
	}
	/* The few offsets that are not published go with these sizes. */
	return layout_of(runtime)->code_bytes == known->fixed.code_bytes &&
	       layout_of(runtime)->ascii_bytes == known->fixed.ascii_bytes;
}

/* A build with Py_TRACE_REFS, or with patches of its own, has objects of other sizes. */
static bool has_usual_code_objects(const struct image *image, struct deltac_runtime *runtime)
{
	Elf64_Sym type;
	uint64_t size;

	return find_symbol(image, "PyCode_Type", &type) &&
	       image_peek(image, type.st_value + DELTAC_PYTHON_BASICSIZE_AT, &size, sizeof(size)) &&
	       size == layout_of(runtime)->code_bytes;
}

static bool choose_offsets(const struct image *image, struct deltac_runtime *runtime,
			   struct deltac_error *err)
{
	const struct python_version *known = NULL;
	struct debug_offsets debug = { 0 };
	bool publishes = image_peek(image, layout_of(runtime)->runtime, &debug, sizeof(debug)) &&
			 memcmp(debug.cookie, "xdebugpy", sizeof(debug.cookie)) == 0;
	uint32_t version = publishes ? debug.version : find_version(image);
	unsigned int major = version >> 24, minor = version >> 16 & 0xff;

	for (size_t i = 0; i < ARRAY_LEN(versions); i++)
		known = major == 3 && versions[i].minor == minor ? &versions[i] : known;
	if (!known)
		return fail(err, DELTAC_UNSUITABLE, "%s, and deltac knows 3.%u to 3.%u",
			    version ? "it is a newer CPython"
				    : "it is an older CPython, or one without symbols",
			    versions[0].minor, versions[ARRAY_LEN(versions) - 1].minor);
	/* The release level. Structs are frozen from the first candidate on. */
	if ((version >> 4 & 0xf) < 0xc)
		return fail(err, DELTAC_UNSUITABLE, "it is an alpha or beta of CPython 3.%u",
			    minor);
	if (publishes && debug.is_free_threaded)
		return fail(err, DELTAC_UNSUITABLE, "it is a free-threaded CPython");
	runtime->version = minor;
	memcpy(runtime->own, &known->fixed, offsetof(struct deltac_python_layout, runtime));
	return (minor >= FIRST_TO_PUBLISH ? publishes && read_published(image, known, runtime)
					  : has_usual_code_objects(image, runtime)) ||
	       fail(err, DELTAC_UNSUITABLE, "its objects are not those of CPython 3.%u", minor);
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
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
		layout_of(runtime)->runtime = section->sh_addr;
	else if (find_symbol(image, "_PyRuntime", &state))
		layout_of(runtime)->runtime = state.st_value;
	if (!choose_offsets(image, runtime, err))
		return false;
	runtime->loops[0].start = loop.st_value;
	runtime->loops[0].end = loop.st_value + loop.st_size;
	/* Later versions record their entry frames, but for the deepest stacks. */
	if (runtime->version == 9) {
		scoped(functions_free) struct functions functions = { .image = image };

		functions_add_loop(&functions, loop.st_value, runtime);
	}
	return true;
}

const struct runtime runtime_python = {
	.language = "Python",
	.mark = "py",
	.find = find,
};
