/*
 * Runs the sources of rules in order of precedence: .eh_frame, Go's table, .debug_frame, a
 * separate debug file, and inference. Each fills only the gaps that those before it have left.
 * Before inference, the CFI is repaired where the code contradicts it.
 */
#include "compile/compile.h"

#include "compile/excerpt.h"
#include "compile/from_code.h"
#include "compile/starts.h"
#include "deltas/combine.h"
#include "deltas/starts.h"
#include "ehframe/ehframe.h"
#include "ehframe/records.h"
#include "golang/functions.h"
#include "golang/golang.h"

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

static bool add_excerpt_digest(struct input *input, struct deltac_error *err)
{
	const struct binary *binary = &input->binary;
	scoped(outline_free) struct outline outline = { 0 };
	struct excerpt excerpt;

	if (!outline_of_section(&binary->image, frames_first_eh(&binary->frames), &outline, err) ||
	    !excerpt_read(binary, &outline,
			  &(struct code_pass){ &binary->image, &outline.excerpt, .threads = 1 },
			  &excerpt, err))
		return false;
	input->identity.excerpt_digest = excerpt.digest;
	return true;
}

bool input_add_digests(struct input *input, const struct identity *like, struct deltac_error *err)
{
	return (!like->excerpt_digest || input->identity.excerpt_digest ||
		add_excerpt_digest(input, err)) &&
	       (!like->code_digest ||
		identity_add_code(&input->binary.image, &input->identity, err));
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
	if (identity->digest == own->digest && !input_add_digests(input, identity, err))
		return false;
	return identity_matches(own, identity) ||
	       fail(err, DELTAC_MISMATCH,
		    "the blob is for another file with the same ID: their digests differ");
}

static bool is_supplied(const struct input *input, const struct compile_options *options)
{
	return options->supplier && options->supplier->has(options->supplier, input);
}

unsigned int compile_wanted_sources(const struct compile_options *options)
{
	return options->no_infer ? 0
				 : SOURCE_BIT(DELTAC_FROM_INFERENCE) |
					   (options->is_thorough ? SOURCES_THOROUGH : 0);
}

struct blob_info compile_forecast(const struct input *input, const struct compile_options *options)
{
	scoped(debug_file_close) struct debug_file debug;
	bool has_debug_file = debug_file_find(&debug, &input->binary.image, &options->debug,
					      frames_debug_section, NULL);

	return (struct blob_info){
		.arch = input->binary.image.arch,
		.identity = input->identity,
		.revision = COMPILER_REVISION,
		.sources = (has_debug_file || is_supplied(input, options)
				    ? SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)
				    : 0) |
			   compile_wanted_sources(options),
		.is_untrusted = has_debug_file && debug.is_from_container,
	};
}

static bool read_supplied_frames(const struct input *input, const struct compile_options *options,
				 frame_vec *frames, struct deltac_error *err)
{
	const struct image *image = &input->binary.image;
	struct code_layout layout;

	if (!options->supplier->read(options->supplier, input, frames, &layout, err))
		return false;
	if (frames->len && !code_layout_fit(&layout, image, &vec_last(frames)->shift, err)) {
		frames_free(frames);
		warn_about(options->warn, image->file->path, "ignoring its debug file: %s",
			   err->cause);
	}
	return true;
}

static bool read_debug_frames(const struct input *input, const struct compile_options *options,
			      frame_vec *frames, bool *is_untrusted, struct deltac_error *err)
{
	const struct image *image = &input->binary.image;
	scoped(debug_file_close) struct debug_file debug;

	debug.is_open = false;
	if (is_supplied(input, options))
		return read_supplied_frames(input, options, frames, err);
	if (!debug_file_find(&debug, image, &options->debug, frames_debug_section, options->warn))
		return true;
	*is_untrusted = debug.is_from_container;
	if (frames_read_debug(&debug.image, frames, err)) {
		vec_last(frames)->shift = debug.shift;
		return true;
	}
	frames_free(frames);
	if (err->sys_errno == ENOMEM)
		return false;
	warn_about(options->warn, image->file->path, "ignoring debug file %s: %s", debug.path,
		   err->cause);
	return true;
}

bool input_read_debug_frames(const struct input *input, const struct compile_options *options,
			     frame_vec *frames, struct deltac_error *err)
{
	bool is_untrusted;

	return read_debug_frames(input, options, frames, &is_untrusted, err);
}

/* The arguments that every add_* function needs. */
struct merge {
	struct input *input;
	const struct compile_options *options;
	struct blob *blob;
	struct deltac_error *err;
	bool has_go_table; /* a sound one */
	u64_vec starts;	   /* of the functions that the file's own tables do not describe */
	struct outline outline;
	bool has_outline;
	frame_vec debug_frames; /* those of the debug file, once they have been read */
};

static void merge_free(struct merge *m)
{
	vec_free(&m->starts);
	outline_free(&m->outline);
	frames_free(&m->debug_frames);
}

/* Makes Go's rules from the rows of its .debug_frame. */
static bool add_go_by_cfi(const struct merge *m, const struct frame_section *section,
			  const struct table *cfi)
{
	const struct image *image = &m->input->binary.image;
	scoped(table_free) struct table table = { 0 };
	scoped_free range_vec fdes = { 0 };

	m->blob->info.sources |= SOURCE_BIT(DELTAC_FROM_GO);
	return records_list_ranges(image, section, &fdes, m->err) &&
	       golang_compile_cfi(image, cfi, &fdes, &table, m->err) &&
	       table_fill_gaps(&m->blob->table, &table, m->err);
}

/* Adds the .eh_frame sections for DELTAC_FROM_EH_FRAME, and .debug_frame for the other sources. */
static bool add_frames(struct merge *m, const frame_vec *frames, enum deltac_source source)
{
	vec_each (section, frames) {
		struct ehframe_request request = {
			.image = &m->input->binary.image,
			.section = section,
			.source = source,
			.warn = m->options->warn,
			.threads = m->options->threads,
		};
		scoped(table_free) struct table table = { 0 };

		if (section->is_eh != (source == DELTAC_FROM_EH_FRAME))
			continue;
		m->blob->info.sources |= SOURCE_BIT(source);
		if (section == frames_first_eh(frames) && !m->options->no_infer) {
			request.outline = &m->outline;
			m->has_outline = true;
		}
		if (!ehframe_compile(&request, &table, m->err) ||
		    (!section->is_eh && m->input->binary.go.is_go && !m->has_go_table &&
		     !add_go_by_cfi(m, section, &table)) ||
		    !table_fill_gaps(&m->blob->table, &table, m->err))
			return false;
	}
	return true;
}

static bool add_go(const struct merge *m)
{
	const struct binary *binary = &m->input->binary;
	scoped(table_free) struct table table = { 0 };

	if (!m->has_go_table)
		return true;
	m->blob->info.sources |= SOURCE_BIT(DELTAC_FROM_GO);
	return golang_compile(&binary->image, &binary->go, m->options->warn, &table, m->err) &&
	       table_fill_gaps(&m->blob->table, &table, m->err);
}

/*
 * Keeps the earlier blob's rows from a debug file. A package's sidecar often has such rows,
 * while the debug file itself is not installed.
 */
static bool add_earlier_debug_rows(struct merge *m, struct blob *earlier)
{
	if (!earlier || !(earlier->info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)))
		return true;
	m->blob->info.sources |= SOURCE_BIT(DELTAC_FROM_DEBUG_FILE);
	m->blob->info.is_untrusted = earlier->info.is_untrusted;
	return starts_add_earlier(m->input, m->options, &m->starts, m->err) &&
	       table_keep_sources(&earlier->table, SOURCE_BIT(DELTAC_FROM_DEBUG_FILE), m->err) &&
	       table_fill_gaps(&m->blob->table, &earlier->table, m->err);
}

static bool add_debug_file(struct merge *m)
{
	if (!read_debug_frames(m->input, m->options, &m->debug_frames, &m->blob->info.is_untrusted,
			       m->err))
		return false;
	return m->debug_frames.len ? add_frames(m, &m->debug_frames, DELTAC_FROM_DEBUG_FILE) &&
					     starts_add_fdes(&m->input->binary.image,
							     &m->debug_frames, &m->starts, m->err)
				   : add_earlier_debug_rows(m, m->options->earlier);
}

static bool warn_of_lost_go(const struct merge *m)
{
	const struct binary *binary = &m->input->binary;

	if (binary->go.is_go && !(m->blob->info.sources & SOURCE_BIT(DELTAC_FROM_GO)))
		warn_about(
			m->options->warn, binary->image.file->path,
			"its Go code has no .debug_frame, and its .gopclntab is damaged or of an unknown version");
	return true;
}

static struct repair_request repair_request_for(const struct merge *m)
{
	const struct binary *binary = &m->input->binary;

	return (struct repair_request){ &binary->image,
					{ &binary->frames, &m->debug_frames },
					.is_thorough = m->options->is_thorough };
}

static bool add_from_code(struct merge *m)
{
	const struct binary *binary = &m->input->binary;
	const struct code_request request = { repair_request_for(m), binary, &m->outline,
					      m->options->threads, &m->starts };

	m->blob->info.sources |= compile_wanted_sources(m->options);
	if (!m->has_outline) {
		/* An earlier blob does not say whether all its FDEs have given rules. */
		m->outline.has_faults = m->options->resumes;
		if (!outline_of_section(&binary->image, frames_first_eh(&binary->frames),
					&m->outline, m->err))
			return false;
	}
	return add_rules_from_code(&request, m->blob, m->err);
}

static bool resume(struct merge *m)
{
	struct blob *earlier = m->options->earlier;

	m->blob->info.sources = earlier->info.sources;
	if (earlier->has_starts && !blob_list_starts(earlier, &m->starts, m->err))
		return false;
	table_swap(&m->blob->table, &earlier->table);
	/* The check of the CFI needs the FDEs behind the rows. */
	return earlier->info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)
		       ? input_read_debug_frames(m->input, m->options, &m->debug_frames, m->err)
		       : add_debug_file(m);
}

/* Starts the blob, with the rules of the file's tables and of its debug file's. */
static bool add_tables(struct merge *m)
{
	const struct binary *binary = &m->input->binary;

	*m->blob = (struct blob){ .info = {
					  .arch = binary->image.arch,
					  .identity = m->input->identity,
					  .version = BLOB_VERSION,
					  .revision = COMPILER_REVISION,
					  .code_bytes = binary->image.code_bytes,
				  } };
	m->blob->info.identity.code_digest = m->blob->info.identity.excerpt_digest = 0;
	m->has_go_table = go_table_is_sound(&binary->image, &binary->go);
	table_init(&m->blob->table, binary->image.arch);
	if (m->options->resumes)
		return resume(m);
	/* .eh_frame comes first, since tools that rewrite code leave .debug_frame stale. */
	return add_frames(m, &binary->frames, DELTAC_FROM_EH_FRAME) && add_go(m) &&
	       add_frames(m, &binary->frames, DELTAC_FROM_DEBUG_FRAME) && add_debug_file(m) &&
	       warn_of_lost_go(m);
}

/* Go's rules rest on its code too, and perhaps on a table that only this digest covers. */
static bool add_digest_for_go(struct merge *m)
{
	if (!(m->blob->info.sources & SOURCE_BIT(DELTAC_FROM_GO)))
		return true;
	if (!input_add_digests(m->input, EXCERPT_DIGEST, m->err))
		return false;
	m->blob->info.identity.excerpt_digest = m->input->identity.excerpt_digest;
	return true;
}

/* The rows must be final, since they predict the starts. */
static bool add_starts(struct merge *m)
{
	return !(m->blob->info.sources &
		 (SOURCE_BIT(DELTAC_FROM_DEBUG_FILE) | SOURCE_BIT(DELTAC_FROM_INFERENCE))) ||
	       blob_set_starts(m->blob, &m->starts, m->err);
}

bool compile(struct input *input, const struct compile_options *options, struct blob *blob,
	     struct deltac_error *err)
{
	scoped(merge_free) struct merge m = { input, options, blob, err, .has_go_table = false };

	return add_tables(&m) && (options->no_infer ? add_digest_for_go(&m) : add_from_code(&m)) &&
	       add_starts(&m) && file_check_unchanged(input->binary.image.file, err) &&
	       blob_count(blob, err);
}

bool compile_check(struct input *input, const struct compile_options *options, struct blob *blob,
		   contradiction_vec *contradictions, struct deltac_error *err)
{
	scoped(merge_free) struct merge m = { input, options, blob, err, .has_go_table = false };
	struct repair_request request = repair_request_for(&m);
	bool has_repaired;

	request.is_thorough = true;
	request.contradictions = contradictions;
	return add_tables(&m) && repair_table(&request, &blob->table, &has_repaired, err);
}
