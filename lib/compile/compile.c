#include "compile/compile.h"

#include "deltas/combine.h"
#include "ehframe/ehframe.h"

bool input_open(struct input *input, const struct file *file, struct deltac_error *err)
{
	*input = (struct input){ 0 };
	return binary_open(&input->binary, file, err) &&
	       identity_of(&input->binary, &input->identity, err);
}

void input_close(struct input *input)
{
	binary_close(&input->binary);
}

bool input_check_match(struct input *input, const struct identity *identity,
		       struct deltac_error *err)
{
	const struct identity *own = &input->identity;

	if (memcmp(&own->id, &identity->id, sizeof(own->id)) != 0)
		return fail(err, DELTAC_MISMATCH,
			    "the blob is for file ID " KEY_FORMAT
			    ", and this file's is " KEY_FORMAT,
			    file_key(&identity->id), file_key(&own->id));
	if (identity->code_digest && identity->digest == own->digest &&
	    !identity_add_code(&input->binary.image, &input->identity, err))
		return false;
	return identity_matches(own, identity) ||
	       fail(err, DELTAC_MISMATCH,
		    "the blob is for another file with the same ID: their digests differ");
}

unsigned int compile_sources(struct input *input, const struct compile_options *options)
{
	(void)input;
	(void)options;
	return 0;
}

/* Fills the blob's gaps from one section. */
static bool add_frames(const struct input *input, const struct frame_section *section,
		       enum deltac_source source, const struct compile_options *options,
		       struct blob *blob, struct deltac_error *err)
{
	struct ehframe_request request = {
		.image = &input->binary.image,
		.section = section,
		.source = source,
		.warn = options->warn,
	};
	scoped(table_free) struct table table = { 0 };

	blob->info.sources |= SOURCE_BIT(source);
	return ehframe_compile(&request, &table, err) && table_fill_gaps(&blob->table, &table, err);
}

bool compile(struct input *input, const struct compile_options *options, struct blob *blob,
	     struct deltac_error *err)
{
	const struct image *image = &input->binary.image;

	*blob = (struct blob){ .info = {
				       .arch = image->arch,
				       .identity = input->identity,
				       .version = BLOB_VERSION,
				       .revision = COMPILER_REVISION,
				       .code_bytes = image->code_bytes,
			       } };
	blob->info.identity.code_digest = 0;
	table_init(&blob->table, image->arch);
	vec_each (section, &input->binary.frames)
		if (!add_frames(input, section,
				section->is_eh ? DELTAC_FROM_EH_FRAME : DELTAC_FROM_DEBUG_FRAME,
				options, blob, err))
			return false;
	return file_check_unchanged(image->file, err) && blob_count(blob, err);
}
