/* Finds CPython's version and state in a program or in libpython, and checks its build. */
#include "elf/dynamic.h"
#include "runtimes/functions.h"
#include "runtimes/python/greenlet.h"
#include "runtimes/runtime.h"

#define FIRST_WITH_SECTION 10
#define FIRST_TO_PUBLISH 13
#define FINAL_RELEASE(minor) (0x030000f0 | (minor) << 16)
#define MAX_DATA_BYTES (64U << 20)

/* The start of _PyRuntime, from 3.13 on. What follows differs with each minor version. */
struct debug_offsets {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

static const struct python_version {
	unsigned int minor;
	bool is_free_threaded;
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

static bool points_to_text(const struct image *image, uint64_t vaddr, const char *text)
{
	scoped_free rela_vec relocations = { 0 };
	uint64_t pointer = runtime_pointer_at(image, &relocations, vaddr);
	char found[8];

	/* Most linkers also write the pointer itself, which spares reading all relocations. */
	if (!pointer) {
		relocations = runtime_relocations(image);
		pointer = runtime_pointer_at(image, &relocations, vaddr);
	}
	return strlen(text) < sizeof(found) &&
	       image_peek(image, pointer, found, strlen(text) + 1) &&
	       memcmp(found, text, strlen(text) + 1) == 0;
}

/*
 * For a file with no symbols: the version whose code objects have the size that the file's type
 * "code" gives them, or 0. Those that have the section .PyRuntime and publish nothing all differ in
 * it.
 */
static uint32_t version_by_code_type(const struct image *image)
{
	const Elf64_Shdr *data = image_section(image, ".data");
	scoped_free byte_vec bytes = { 0 };

	if (!data || data->sh_size > MAX_DATA_BYTES || !image_section(image, ".PyRuntime") ||
	    !image_read(image, (struct range){ data->sh_addr, data->sh_addr + data->sh_size },
			&bytes, &(struct deltac_error){ 0 }))
		return 0;
	for (const struct python_version *known = versions; known->minor < FIRST_TO_PUBLISH;
	     known++) {
		/* tp_basicsize and tp_itemsize, which follow tp_name. */
		const uint64_t sizes[] = { known->fixed.code_bytes,
					   known->fixed.frame_owner ? 2 : 0 };

		for (size_t at = 8;
		     known->minor >= FIRST_WITH_SECTION && at + sizeof(sizes) <= bytes.len; at += 8)
			if (memcmp(bytes.at + at, sizes, sizeof(sizes)) == 0 &&
			    points_to_text(image, data->sh_addr + at - 8, "code"))
				return FINAL_RELEASE(known->minor);
	}
	return 0;
}

/* As PY_VERSION_HEX, or 0. Before Py_Version, only a release's new functions tell. */
static uint32_t find_version(const struct image *image)
{
	uint32_t version = 0;
	Elf64_Sym symbol;

	if (find_symbol(image, "Py_Version", &symbol))
		image_peek(image, symbol.st_value, &version, sizeof(version));
	else if (image_section(image, ".PyRuntime"))
		version = version_by_code_type(image);
	else if (find_symbol(image, "Py_NewRef", &symbol))
		version = FINAL_RELEASE(10);
	else if (find_symbol(image, "PyFrame_GetCode", &symbol))
		version = FINAL_RELEASE(9);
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
	const struct deltac_python_layout *layout = layout_of(runtime);
	Elf64_Sym type;
	uint64_t size;

	if (!find_symbol(image, "PyCode_Type", &type))
		return version_by_code_type(image) == FINAL_RELEASE(runtime->version);
	return image_peek(image, type.st_value + layout->head_bytes + DELTAC_PYTHON_BASICSIZE_AT,
			  &size, sizeof(size)) &&
	       size == layout->code_bytes;
}

/* See jit.h. The shim makes a frame record, pushes registers, and calls the executor. */
static void find_jit_return(const struct image *image, struct deltac_python_layout *layout)
{
	Elf64_Sym shim;
	scoped(disassembly_free) struct disassembly listing = { 0 };
	const struct insn *insn = &listing.insn;
	int64_t below_fp = INT32_MIN;

	if (image->arch->number != DELTAC_ARCH_X86_64 || !find_symbol(image, "_PyJIT_Entry", &shim))
		return;
	listing = disassembly_of(image,
				 (struct range){ shim.st_value, shim.st_value + shim.st_size });
	while (disassembly_next(&listing) && insn->flow == FLOW_NEXT) {
		for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count;
		     e++) {
			if (e->operation != OP_SET || !effect_is_based_on(e, DELTAC_X86_64_SP))
				continue;
			if (e->reg == DELTAC_X86_64_FP)
				below_fp = e->number;
			else if (e->reg == DELTAC_X86_64_SP)
				below_fp -= e->number;
		}
	}
	if (insn->flow == FLOW_CALL_INDIRECT && below_fp >= 0) {
		layout->jit_return = listing.vaddr + insn->size;
		layout->jit_return_below_fp = below_fp + 8;
	}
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
		if (major == 3 && versions[i].minor == minor &&
		    versions[i].is_free_threaded == (publishes && debug.is_free_threaded))
			known = &versions[i];
	if (!known)
		return fail(err, DELTAC_UNSUITABLE, "%s, and deltac knows 3.%u to 3.%u",
			    version ? "it is a newer CPython"
				    : "it is an older CPython, or one without symbols",
			    versions[0].minor, versions[ARRAY_LEN(versions) - 1].minor);
	/* The release level. Structs are frozen from the first candidate on. */
	if ((version >> 4 & 0xf) < 0xc)
		return fail(err, DELTAC_UNSUITABLE, "it is an alpha or beta of CPython 3.%u",
			    minor);
	runtime->version = minor;
	memcpy(runtime->own, &known->fixed, offsetof(struct deltac_python_layout, runtime));
	return (minor >= FIRST_TO_PUBLISH ? publishes && read_published(image, known, runtime)
					  : has_usual_code_objects(image, runtime)) ||
	       fail(err, DELTAC_UNSUITABLE, "its objects are not those of CPython 3.%u", minor);
}

/* Its descriptor has nothing but the root. */
static bool find_greenlet(const struct image *image, struct deltac_runtime *runtime)
{
	const struct range root = greenlet_first_frame(image);

	runtime->version = root.end != 0;
	runtime->root.start = root.start;
	runtime->root.end = root.end;
	return true;
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	const Elf64_Shdr *section = image_section(image, ".PyRuntime");
	Elf64_Sym loop = { 0 }, state = { 0 };

	if (!find_symbol(image, "_PyEval_EvalFrameDefault", &loop)) {
		if (!section)
			return find_greenlet(image, runtime);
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
	if (image->code.len) {
		layout_of(runtime)->code_start = image->code.at[0].start;
		layout_of(runtime)->code_end = image->code.at[image->code.len - 1].end;
	}
	if (runtime->version >= 15)
		find_jit_return(image, layout_of(runtime));
	/* Later versions record their entry frames, but for the deepest stacks. */
	if (runtime->version <= 10 && loop.st_value) {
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
