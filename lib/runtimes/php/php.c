/* Finds PHP's version and state in a program or in libphp, and names its frames. */
#include "elf/dynamic.h"
#include "runtimes/pcre2/pcre2.h"
#include "runtimes/php/code.h"
#include "runtimes/runtime.h"
#include "runtimes/tls.h"

#define MIN_CFI_BYTES (256U << 10)

static const struct php_version {
	unsigned int minor;
	/* Extensions load only into a PHP that has this text, so it stands for the structs. */
	char api[sizeof("API420200930,")];
	struct deltac_php_offsets at;
} versions[] = {
#include "runtimes/php/versions.inc"
};

static struct deltac_php_layout *layout_of(struct deltac_runtime *runtime)
{
	return (struct deltac_php_layout *)runtime->own;
}

/*
 * A static program exports nothing, but may have kept its symbol table. Reading that is slow, so it
 * must have as much CFI as the smallest PHP.
 */
static bool find_symbol(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	const Elf64_Shdr *cfi =
		dynamic_value(image, DT_NEEDED) ? NULL : image_section(image, ".eh_frame");

	return cfi && cfi->sh_size >= MIN_CFI_BYTES ? runtime_symbol(image, name, symbol)
						    : dynamic_symbol(image, name, symbol);
}

/* Empty if there is no such function. */
static struct range code_of(const struct image *image, const char *name)
{
	Elf64_Sym symbol;

	return find_symbol(image, name, &symbol)
		       ? (struct range){ symbol.st_value, symbol.st_value + symbol.st_size }
		       : (struct range){ 0 };
}

static const struct php_version *find_version(const struct image *image)
{
	char api[sizeof(versions->api)] = "";

	for (uint64_t at = 0; (at = runtime_find_constant(image, at + 1, "API42", 5));) {
		image_peek(image, at, api, sizeof(api) - 1);
		for (size_t i = 0; i < ARRAY_LEN(versions); i++)
			if (strncmp(api, versions[i].api, strlen(versions[i].api)) == 0)
				return &versions[i];
	}
	return NULL;
}

/* A program that embeds libphp may have its own copy of a variable, to which the GOT then leads. */
static bool find_globals(const struct image *image, const char *name,
			 struct deltac_php_layout *layout)
{
	scoped_free rela_vec all = { 0 };
	Elf64_Sym globals;
	uint64_t entry;

	if (!find_symbol(image, name, &globals))
		return false;
	if (!image_is_program(image))
		dynamic_all_relocations(image, &all, &(struct deltac_error){ 0 });
	entry = runtime_got_entry(image, &all, &globals);
	layout->globals = entry ?: globals.st_value;
	layout->globals_is_in_got = entry != 0;
	return true;
}

static bool find(const struct image *image, struct deltac_runtime *runtime,
		 struct deltac_error *err)
{
	scoped(functions_free) struct functions functions = { .image = image };
	struct deltac_php_layout *layout = layout_of(runtime);
	const struct php_version *known;
	Elf64_Sym loop, symbol;

	if (!find_symbol(image, "execute_ex", &loop) ||
	    !find_symbol(image, "zend_execute", &symbol))
		return true;
	known = find_version(image);
	if (!known)
		return fail(err, DELTAC_UNSUITABLE, "it is not a release of PHP 8.%u to 8.%u",
			    versions[0].minor, versions[ARRAY_LEN(versions) - 1].minor);
	if (!find_globals(image, "executor_globals", layout) &&
	    !(find_globals(image, "executor_globals_offset", layout) &&
	      (layout->key = php_find_key(image, code_of(image, "tsrm_get_ls_cache")))))
		return fail(err, DELTAC_UNSUITABLE, "its executor globals cannot be found");
	if (!functions_add_loop(&functions, loop.st_value, runtime))
		return fail(err, DELTAC_UNSUITABLE, "its execute_ex has no CFI");
	runtime->version = 80 + known->minor;
	layout->at = known->at;
	if (find_symbol(image, "zend_flf_functions", &symbol))
		layout->frameless = symbol.st_value;
	pcre2_find_calls(image, code_of(image, "php_pcre2_jit_match"), &layout->pcre2);
	php_find_unlinked(image, code_of(image, "zend_generator_resume"), layout);
	if (php_is_hybrid(image, code_of(image, "zend_vm_kind")))
		php_describe_hybrid(&functions, code_of(image, "execute_ex"), layout);
	return true;
}

static const char *name_function(const struct name_texts *texts, struct string_pool *pool)
{
	static const char *const kinds[] = { "eval", "include", "include_once", "require",
					     "require_once" };
	const char *function = texts->parts[DELTAC_FUNCTION], *scope = texts->parts[DELTAC_SCOPE];

	if (function && scope)
		return string_pool_format(
			pool, "%s%s%s", scope,
			texts->detail == DELTAC_PHP_ON_OBJECT ? "->" : "::", function);
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (texts->detail == 1U << i)
			return kinds[i];
	return texts->detail == DELTAC_PHP_MAIN ? "{main}" : function;
}

const struct runtime runtime_php = {
	.language = "PHP",
	.mark = "php",
	.builtin_source = "[internal function]",
	.find = find,
	.name_function = name_function,
};
