/* The public functions for blobs: compiling, opening, saving and looking up. */
#include <stdio.h>

#include "api/api.h"
#include "compile/compile.h"

static bool compile_file(const struct file *file, const struct deltac_compile_options *given,
			 struct blob *blob, struct deltac_error *err)
{
	struct deltac_compile_options options = { 0 };
	scoped(strings_free) string_vec dirs = { 0 };
	scoped(input_close) struct input input = { 0 };

	if (!options_import(&options, sizeof(options), given, err))
		return false;
	if (options.flags & ~DELTAC_NO_INFER)
		return fail(err, DELTAC_TOO_NEW, "a flag is newer than this libdeltac");
	for (const char *const *dir = options.debug_dirs; dir && *dir; dir++)
		if (!strings_add(&dirs, *dir))
			return fail_memory(err);
	return input_open(&input, file, err) &&
	       compile(&input,
		       &(struct compile_options){
			       .debug.dirs = dirs,
			       .no_infer = options.flags & DELTAC_NO_INFER,
			       .threads = MAX(options.threads, 1),
		       },
		       blob, err);
}

static struct deltac_blob *make_blob(const char *path, bool is_elf,
				     const struct deltac_compile_options *options,
				     struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_blob *made = calloc(1, sizeof(*made));

	ENSURE_ERROR(err);
	if (made)
		made->origin = realpath(path, NULL) ?: strdup(path);
	if (((made && made->origin) || fail_memory(err)) && file_open(&file, path, err) &&
	    (is_elf ? compile_file(&file, options, &made->blob, err)
		    : blob_read(&file, &made->blob, err)))
		return made;
	deltac_blob_free(made);
	return NULL;
}

struct deltac_blob *deltac_compile(const char *elf_path,
				   const struct deltac_compile_options *options,
				   struct deltac_error *err)
{
	return make_blob(elf_path, true, options, err);
}

struct deltac_blob *deltac_blob_open(const char *blob_path, struct deltac_error *err)
{
	return make_blob(blob_path, false, NULL, err);
}

int deltac_blob_save(const struct deltac_blob *blob, const char *blob_path,
		     struct deltac_error *err)
{
	scoped_free byte_vec bytes = { 0 };
	struct blob copy = blob->blob;

	ENSURE_ERROR(err);
	return result_of(blob_encode(&copy, 1, &bytes, err) &&
			 file_write_output(blob_path, bytes.at, bytes.len, err));
}

void deltac_blob_free(struct deltac_blob *blob)
{
	if (!blob)
		return;
	blob_free(&blob->blob);
	free(blob->origin);
	free(blob);
}

__u64 deltac_blob_id(const struct deltac_blob *blob)
{
	return file_key(&blob->blob.info.identity.id);
}

unsigned int deltac_blob_machine(const struct deltac_blob *blob)
{
	return blob->blob.info.arch->machine;
}

const struct deltac_rule *deltac_blob_lookup(const struct deltac_blob *blob, __u64 address)
{
	return table_lookup(&blob->blob.table, address);
}

int deltac_blob_for_each(const struct deltac_blob *blob,
			 int (*visit)(void *context, __u64 start, __u64 end,
				      const struct deltac_rule *rule),
			 void *context)
{
	int result = 0;

	for (struct row row = table_rows(&blob->blob.table); !result && row_next(&row);)
		result = visit(context, row.start, row.end, row_rule(&row));
	return result;
}

int deltac_rule_format(unsigned int machine, const struct deltac_rule *rule, char *text,
		       size_t size)
{
	const struct arch *arch = arch_by_machine(machine);

	if (!arch || !rule_is_valid(arch, rule))
		return -1;
	return snprintf(text, size, SOURCE_BIT(rule->source) & SOURCES_OF_CODE ? "%s %s" : "%s",
			rule_format(arch, rule).text, source_name(rule->source));
}
