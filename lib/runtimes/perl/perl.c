/* Finds Perl's version and variables in a program or in libperl, and checks its build. */
#include "elf/dynamic.h"
#include "runtimes/functions.h"
#include "runtimes/runtime.h"
#include "runtimes/tls.h"

/* No jmp_buf is smaller. */
#define JMP_BUF_BYTES 200
#define INTERPRETER_WORDS 1024

static const struct perl_version {
	unsigned int minor;
	struct deltac_perl_offsets offsets;
	uint16_t variables[DELTAC_ARCH_AARCH64 + 1][DELTAC_PERL_VARIABLES]; /* in an interpreter */
} versions[] = {
#include "runtimes/perl/versions.inc"
};

/* Each with an exported function that uses it. */
static const struct {
	const char *name, *user;
} variables[DELTAC_PERL_VARIABLES] = {
	[DELTAC_PERL_op] = { "PL_op", "Perl_runops_standard" },
	[DELTAC_PERL_curcop] = { "PL_curcop", "Perl_mess_sv" },
	[DELTAC_PERL_curstackinfo] = { "PL_curstackinfo", "Perl_caller_cx" },
	[DELTAC_PERL_savestack] = { "PL_savestack", "Perl_save_pushptr" },
	[DELTAC_PERL_top_env] = { "PL_top_env", "Perl_call_sv" },
	[DELTAC_PERL_main_root] = { "PL_main_root", "Perl_newPROG" },
	[DELTAC_PERL_eval_root] = { "PL_eval_root", "Perl_newPROG" },
};

static struct deltac_perl_layout *layout_of(struct deltac_runtime *runtime)
{
	return (struct deltac_perl_layout *)runtime->own;
}

static unsigned int exported_byte(const struct image *image, const char *name)
{
	const struct range range = runtime_export(image, name);
	uint8_t value = 0;

	return range.end && image_peek(image, range.start, &value, 1) ? value : 0;
}

/* Its address is 0 if there is none. */
static struct deltac_perl_global find_global(const struct image *image, const rela_vec *relocations,
					     const char *name)
{
	Elf64_Sym symbol;
	uint64_t entry;

	if (!dynamic_symbol(image, name, &symbol))
		return (struct deltac_perl_global){ 0 };
	entry = runtime_got_entry(image, relocations, &symbol);
	return (struct deltac_perl_global){ entry ?: symbol.st_value, entry != 0 };
}

/* Marks the words that a function addresses, as offsets from any register but sp. */
static void find_uses(const struct image *image, const char *function,
		      bool is_used[INTERPRETER_WORDS])
{
	scoped(disassembly_free) struct disassembly listing =
		disassembly_of(image, runtime_export(image, function));

	while (disassembly_next(&listing)) {
		for (size_t i = 0; i < listing.insn.effect_count; i++) {
			const struct effect *effect = &listing.insn.effects[i];
			const uint64_t word = effect->number / 8;

			if (word < INTERPRETER_WORDS && effect->base < REG_ZERO &&
			    effect->base != image->arch->sp)
				is_used[word] = true;
		}
	}
}

/* The offset of a variable in an interpreter, or 0 if the code does not bear it out. */
static uint64_t find_member(const struct image *image, const uint16_t *offsets, size_t variable)
{
	bool is_used[INTERPRETER_WORDS] = { 0 };

	find_uses(image, variables[variable].user, is_used);
	if (offsets[variable])
		return is_used[offsets[variable] / 8] ? offsets[variable] : 0;
	/* Locales and libc move the two roots. They are the first that newPROG uses two words
	 * apart. */
	for (size_t word = offsets[DELTAC_PERL_top_env] / 8; word + 2 < INTERPRETER_WORDS; word++)
		if (is_used[word] && is_used[word + 2])
			return 8 * (variable == DELTAC_PERL_main_root ? word : word + 2);
	return 0;
}

static bool find_variables(const struct image *image, const struct perl_version *known,
			   struct deltac_perl_layout *layout)
{
	scoped_free rela_vec relocations = { 0 };
	const uint16_t *offsets = known->variables[image->arch->number];
	bool fits = true;

	if (!image_is_program(image))
		dynamic_all_relocations(image, &relocations, &(struct deltac_error){ 0 });
	layout->thread_key = find_global(image, &relocations, "PL_thr_key");
	if (!runtime_export(image, "PL_op").end)
		layout->first_interpreter = find_global(image, &relocations, "PL_curinterp");
	for (size_t i = 0; i < DELTAC_PERL_VARIABLES; i++) {
		if (layout->first_interpreter.address)
			layout->variables[i].address = find_member(image, offsets, i);
		else
			layout->variables[i] = find_global(image, &relocations, variables[i].name);
		fits &= layout->variables[i].address != 0;
	}
	return fits;
}

/* The code of an op, from the table that it is dispatched through; or an empty range. */
static struct range find_op(struct functions *functions, unsigned int op)
{
	const uint64_t entry = runtime_export(functions->image, "PL_ppaddr").start + 8ULL * op;
	scoped_free rela_vec relocations = runtime_relocations(functions->image);

	return functions_find(functions, runtime_pointer_at(functions->image, &relocations, entry));
}

/* Does it call through a pointer, with room for a jmp_buf in its frame? */
static bool is_docatch(struct functions *functions, struct range range)
{
	scoped(disassembly_free) struct disassembly listing =
		disassembly_of(functions->image, range);
	bool has_room = false;

	while (disassembly_next(&listing)) {
		for (size_t i = 0; i < listing.insn.effect_count; i++)
			has_room |= effect_is_based_on(&listing.insn.effects[i],
						       functions->image->arch->sp) &&
				    listing.insn.effects[i].number <= -JMP_BUF_BYTES;
		if (has_room && listing.insn.flow == FLOW_CALL_INDIRECT)
			return true;
	}
	return false;
}

/*
 * The first eval in a callback calls S_docatch, which runs the rest of the callback in a second
 * loop. It is static, but it calls setjmp and so is never inlined.
 */
static bool find_docatch(struct functions *functions, struct deltac_perl_layout *layout)
{
	const struct range op = find_op(functions, layout->offsets.op_entertry);
	scoped(disassembly_free) struct disassembly listing = disassembly_of(functions->image, op);

	while (disassembly_next(&listing)) {
		const struct insn *insn = &listing.insn;
		const struct range callee = insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP ||
							    insn->flow == FLOW_BRANCH
						    ? functions_find(functions, insn->target)
						    : op;

		if (callee.start != op.start && is_docatch(functions, callee)) {
			layout->docatch_start = callee.start;
			layout->docatch_end = callee.end;
			return true;
		}
	}
	return false;
}

static const struct perl_version *find_version(const struct image *image, struct deltac_error *err)
{
	const unsigned int major = exported_byte(image, "PL_revision");
	const unsigned int minor = exported_byte(image, "PL_version");

	for (size_t i = 0; major == 5 && i < ARRAY_LEN(versions); i++)
		if (versions[i].minor == minor)
			return &versions[i];
	fail(err, DELTAC_UNSUITABLE, "it is Perl %u.%u, and deltac knows the stable 5.%u to 5.%u",
	     major, minor, versions[0].minor, versions[ARRAY_LEN(versions) - 1].minor);
	return NULL;
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	const struct range loop = runtime_export(image, "Perl_runops_standard");
	scoped(functions_free) struct functions functions = { .image = image };
	struct deltac_perl_layout *layout = layout_of(runtime);
	const struct perl_version *known;

	if (!loop.end)
		return true;
	if (!(known = find_version(image, err)))
		return false;
	runtime->version = known->minor;
	layout->offsets = known->offsets;
	if (!find_variables(image, known, layout))
		return fail(err, DELTAC_UNSUITABLE, "its variables are not those of Perl 5.%u",
			    known->minor);
	if (!functions_add_loop(&functions, loop.start, runtime) ||
	    !find_docatch(&functions, layout))
		return fail(err, DELTAC_UNSUITABLE, "its run loop is not that of Perl 5.%u",
			    known->minor);
	/* A build with -DDEBUGGING runs this one. */
	functions_add_loop(&functions, runtime_export(image, "Perl_runops_debug").start, runtime);
	return true;
}

static const char *name_function(const struct name_texts *texts, struct string_pool *pool)
{
	const char *name = texts->parts[DELTAC_FUNCTION];

	if (texts->detail & DELTAC_PERL_IS_MAIN)
		return "(main)";
	if (texts->detail & DELTAC_PERL_IS_EVAL)
		return "(eval)";
	if (!name || texts->detail & DELTAC_PERL_IS_LEXICAL)
		return name;
	return string_pool_format(pool, "%s::%s", texts->parts[DELTAC_SCOPE] ?: "__ANON__", name);
}

const struct runtime runtime_perl = {
	.language = "Perl",
	.mark = "pl",
	.find = find,
	.name_function = name_function,
};
