/*
 * Finds CRuby's version and state in a program or in libruby, and checks its build. Ruby exports
 * none of its state, so that is found through the code of functions of its C API.
 */
#include <ctype.h>
#include <stdio.h>

#include "elf/dynamic.h"
#include "runtimes/accesses.h"
#include "runtimes/runtime.h"
#include "runtimes/tls.h"

/* In a struct rb_vm_tag, `prev` follows two words and a jmp_buf of some kind. */
#define LEAST_TAG_BYTES 56
#define MOST_TAG_BYTES 512

static const struct ruby_version {
	uint32_t since; /* it holds for the later releases of its series too */
	uint32_t first_free_serial;
	uint16_t vm_shapes[DELTAC_ARCH_AARCH64 + 1];
	struct deltac_ruby_offsets at;
} versions[] = {
#include "runtimes/ruby/versions.inc"
};

static struct deltac_ruby_layout *layout_of(struct deltac_runtime *runtime)
{
	return (struct deltac_ruby_layout *)runtime->own;
}

static bool read_constant(const struct image *image, const char *name, void *to, size_t room)
{
	Elf64_Sym symbol;

	return dynamic_symbol(image, name, &symbol) && symbol.st_size <= room &&
	       image_peek(image, symbol.st_value, to, symbol.st_size);
}

static const struct ruby_version *
choose_version(const struct image *image, struct deltac_runtime *runtime, struct deltac_error *err)
{
	uint8_t major = 0, minor = 0, teeny = 0;
	int32_t patchlevel = -1;
	char text[16] = "";

	read_constant(image, "ruby_version", text, sizeof(text) - 1);
	read_constant(image, "ruby_patchlevel", &patchlevel, sizeof(patchlevel));
	/* NOLINTNEXTLINE(cert-err34-c): what is no number makes a version that is not known. */
	sscanf(text, "%2hhu.%2hhu.%2hhu", &major, &minor, &teeny);
	runtime->version = DELTAC_RUBY_VERSION(major, minor, teeny);
	for (size_t i = ARRAY_LEN(versions); patchlevel >= 0 && i--;)
		if (runtime->version >= versions[i].since &&
		    runtime->version >> 8 == versions[i].since >> 8)
			return &versions[i];
	fail(err, DELTAC_UNSUITABLE, "it is %sRuby %u.%u.%u, which deltac does not know",
	     patchlevel < 0 ? "a preview of " : "", major, minor, teeny);
	return NULL;
}

static access_vec accesses_of_export(const struct image *image, const char *name)
{
	return accesses_of(image, runtime_export(image, name));
}

static bool has_load(const access_vec *accesses, int64_t offset)
{
	vec_each (access, accesses)
		if (access->kind == ACCESS_LOAD && access_is_to_field(access, offset))
			return true;
	return false;
}

/* Does the exported function, or one that it calls, load a field at this offset? */
static bool loads_field(struct functions *functions, const char *name, int64_t offset)
{
	scoped_free access_vec own = accesses_of_export(functions->image, name);

	if (has_load(&own, offset))
		return true;
	vec_each (access, &own) {
		scoped_free access_vec callee = { 0 };

		if (access->kind == ACCESS_CALL)
			callee = accesses_of(functions->image,
					     functions_find(functions, access->address.number));
		if (has_load(&callee, offset))
			return true;
	}
	return false;
}

/* Each check is of a late field in one of the structs that builds and patches tend to change. */
static bool offsets_fit(struct functions *functions, const struct deltac_ruby_offsets *at)
{
	return loads_field(functions, "ruby_stack_length", at->context_native_top) &&
	       loads_field(functions, "rb_iseq_path", at->body_path) &&
	       loads_field(functions, "rb_iseq_eval_main", at->body_type) &&
	       (!at->class_path || loads_field(functions, "rb_mod_name", at->class_path));
}

/*
 * ruby_global_symbols begins with the serial number of the last or the next ID, and then has tables
 * that are made at run time. rb_sym_all_symbols reads the first of those; `ids` is the second.
 */
static bool find_symbols(const struct image *image, const struct ruby_version *known,
			 struct deltac_ruby_layout *layout)
{
	scoped_free access_vec accesses = accesses_of_export(image, "rb_sym_all_symbols");
	uint64_t words[3];

	vec_each (access, &accesses) {
		if (access->address.origin == FROM_ZERO && access->kind == ACCESS_LOAD &&
		    image_peek(image, access->address.number - 8, words, sizeof(words)) &&
		    known->first_free_serial - words[0] <= 1 && !words[1] && !words[2]) {
			layout->symbols = access->address.number + 8;
			return true;
		}
	}
	return false;
}

/*
 * If the function begins by pushing a tag, as vm_exec does, the offset of that one's `prev`; else
 * 0. It copies the context's `tag` to its stack, and then points that at its stack.
 */
static uint16_t tag_pushed_by(struct functions *functions, uint64_t vaddr, int64_t context_tag)
{
	scoped_free access_vec accesses =
		accesses_of(functions->image, functions_find(functions, vaddr));
	const struct access *push = NULL;

	vec_each (access, &accesses)
		if (!push && access->kind == ACCESS_STORE && access->stored.origin == FROM_STACK &&
		    access_is_to_field(access, context_tag))
			push = access;
	vec_each (access, &accesses) {
		const uint64_t offset = (uint64_t)access->address.number -
					(uint64_t)(push ? push->stored.number : 0);

		if (push && access->kind == ACCESS_STORE && access->address.origin == FROM_STACK &&
		    access->stored.origin == FROM_FIELD && access->stored.field == context_tag &&
		    offset >= LEAST_TAG_BYTES && offset <= MOST_TAG_BYTES)
			return offset;
	}
	return 0;
}

static bool take_loop(struct functions *functions, uint64_t vaddr, struct deltac_runtime *runtime)
{
	struct deltac_ruby_layout *layout = layout_of(runtime);
	const struct range *code = image_code_at(functions->image, vaddr);

	layout->tag_previous = tag_pushed_by(functions, vaddr, layout->at.context_tag);
	if (!code || !layout->tag_previous)
		return false;
	layout->code_start = code->start;
	layout->code_end = code->end;
	return functions_add_loop(functions, vaddr, runtime);
}

/* From 3.3 on vm_exec is not exported, but rb_iseq_eval calls it. */
static bool find_loop(struct functions *functions, struct deltac_runtime *runtime)
{
	scoped_free access_vec accesses = accesses_of_export(functions->image, "rb_iseq_eval");
	Elf64_Sym symbol;

	if (dynamic_symbol(functions->image, "rb_vm_exec", &symbol))
		return take_loop(functions, symbol.st_value, runtime);
	vec_each (access, &accesses)
		if (access->kind == ACCESS_CALL &&
		    take_loop(functions, access->address.number, runtime))
			return true;
	return false;
}

static bool find_variables(const struct image *image, struct deltac_ruby_layout *layout)
{
	const Elf64_Phdr *segment = image_segment(image, PT_TLS);
	Elf64_Sym symbol = { .st_size = segment ? segment->p_memsz : 0 }, exported;

	if (dynamic_symbol(image, "ruby_current_ec", &exported))
		symbol = exported;
	layout->tls_words = symbol.st_size / 8;
	return layout->tls_words <= DELTAC_RUBY_MAX_TLS_WORDS &&
	       tls_locate(image, symbol.st_value, &layout->tls);
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	scoped(functions_free) struct functions functions = { .image = image };
	struct deltac_ruby_layout *layout = layout_of(runtime);
	const struct ruby_version *known;
	Elf64_Sym symbol;

	if (!dynamic_symbol(image, "rb_iseq_eval_main", &symbol))
		return true;
	if (!(known = choose_version(image, runtime, err)))
		return false;
	layout->at = known->at;
	/* A mutex lies before it. musl's has the same size everywhere, that of x86-64's glibc. */
	layout->vm_shapes =
		known->vm_shapes[image_uses_musl(image) ? DELTAC_ARCH_X86_64 : image->arch->number];
	return (offsets_fit(&functions, &layout->at) && find_symbols(image, known, layout) &&
		find_loop(&functions, runtime) && find_variables(image, layout)) ||
	       fail(err, DELTAC_UNSUITABLE, "its code does not fit the structs of Ruby %u.%u.%u",
		    runtime->version >> 16, runtime->version >> 8 & 0xff, runtime->version & 0xff);
}

/* A backtrace leaves out a temporary name, which Ruby allows only if it cannot be a constant's. */
static bool is_constant_path(const char *path)
{
	const unsigned char *at = (const unsigned char *)path;

	if (*at < 0x80 && !isupper(*at))
		return false;
	/* The dots are those of a path that has been cut short. */
	while (*at >= 0x80 || isalnum(*at) || *at == '_' || *at == ':')
		at++;
	return !*at || strcmp((const char *)at, "...") == 0;
}

/* The class goes before the method, which ends a label such as "block (2 levels) in each". */
static const char *name_function(const struct name_texts *texts, struct string_pool *pool)
{
	const char *label = texts->parts[DELTAC_FUNCTION], *class = texts->parts[DELTAC_SCOPE];
	const char *method;

	if (!label || !class || !is_constant_path(class))
		return label;
	method = texts->detail & DELTAC_RUBY_IS_LABEL ? strrchr(label, ' ') : NULL;
	method = method ? method + 1 : label;
	return string_pool_format(pool, "%.*s%s%c%s", (int)(method - label), label, class,
				  texts->detail & DELTAC_RUBY_IS_SINGLETON ? '.' : '#', method);
}

const struct runtime runtime_ruby = {
	.language = "Ruby",
	.mark = "rb",
	.find = find,
	.name_function = name_function,
};
