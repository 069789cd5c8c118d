/* `deltac audit FILE|DIR...`: surveys files in parallel, and prints the findings in order. */
#include "audit.h"
#include "audit_files/false_cfi.h"
#include "audit_files/survey.h"
#include "base/parallel.h"

/* The items that each list shows without --long. */
#define SHOWN 10
/* The most files that may be open, waiting for their turn to be printed. */
#define WINDOW 64

struct audited_file {
	struct file file;
	struct image image;
	struct blob_info info;
	struct coverage details;
	struct survey survey;
	false_cfi_vec false_cfi;
	struct symbols symbols;
	bool ok;
	struct deltac_error err;
};

struct audit {
	const struct options *options;
	struct target_options target;
	struct store *store;
	operand_vec operands;
	struct audited_file **files;
	size_t audited, failed, below_minimum, contradictions, repaired;
	struct skipped skipped;
};

static bool examine(const struct audit *audit, const char *path, struct audited_file *f)
{
	scoped(blob_free) struct blob blob = { 0 };
	const struct survey *survey = &f->survey;

	if (!file_open(&f->file, path, &f->err) || !image_open(&f->image, &f->file, &f->err) ||
	    !target_open(audit->store, &f->file, &audit->target, &blob, &f->err) ||
	    !survey_file(&f->survey, &f->image, &blob.table, &f->err) ||
	    !false_cfi_find(&f->false_cfi, &f->file, &audit->target.compile, &blob.table, &f->err))
		return false;
	f->info = blob.info;
	f->details = blob.details;
	if (survey->gaps.len || survey->unsupported.len || f->false_cfi.len)
		symbols_read(&f->symbols, &f->image, &audit->target.compile.debug);
	return true;
}

static void work(void *context, size_t index)
{
	struct audit *audit = context;
	struct audited_file *f = audit->files[index] = calloc(1, sizeof(*f));

	if (f)
		f->ok = examine(audit, audit->operands.at[index].path, f);
}

/* The size of the code without the padding between functions, which never runs. */
static uint64_t real_code_bytes(const struct audited_file *f)
{
	return f->info.code_bytes - f->survey.padding_bytes;
}

static struct long_text place_text(const struct audited_file *f, uint64_t vaddr)
{
	struct symbol *symbol = symbols_at(&f->symbols, vaddr);
	struct long_text out = { "??" };

	if (symbol)
		snprintf(out.text, sizeof(out.text), "%.340s+0x%" PRIx64, symbol_name(symbol),
			 vaddr - symbol->start);
	return out;
}

static json_t *json_place(const struct audited_file *f, uint64_t vaddr)
{
	struct symbol *symbol = symbols_at(&f->symbols, vaddr);

	return json_pack("{s:o, s:o?}", "address", json_address(vaddr), "function",
			 symbol ? json_name(symbol_name(symbol)) : NULL);
}

static struct long_text fault_text(const struct contradiction *c)
{
	static const char *const texts[] = {
		[CONTRADICTS_BASE] = "it changes the register from which the CFI finds the frame",
		[CONTRADICTS_CALL] = "it calls code to which the CFI gives the caller's frame",
		[CONTRADICTS_RETURN] = "it returns while the CFI has a frame",
		[CONTRADICTS_ENTRY] = "the CFI leaves out the frame with which it is entered",
		[CONTRADICTS_FP] =
			"it changes the frame pointer, which the CFI says is the caller's",
		[CONTRADICTS_LINK] =
			"it changes the link register, which the CFI says has the return address",
	};
	struct long_text out;

	if (c->kind == CONTRADICTS_SP || c->kind == CONTRADICTS_JUMP)
		snprintf(out.text, sizeof(out.text),
			 "the frame changes by %+" PRId64 " bytes, but by %+" PRId64 " in the CFI",
			 c->by_code, c->by_rules);
	else
		snprintf(out.text, sizeof(out.text), "%s", texts[c->kind]);
	return out;
}

static const char *repair_text(const struct false_cfi *found)
{
	const bool is_rule = found->rule.kind == DELTAC_FRAME;

	if (found->status == REPAIR_NONE)
		return "not repaired";
	if (found->status == REPAIR_MADE)
		return is_rule ? "repaired" : "marked unsupported";
	return is_rule ? "repaired with --thorough" : "marked unsupported with --thorough";
}

static json_t *json_false_cfi(const struct audited_file *f, const struct false_cfi *found)
{
	const struct contradiction *c = &found->contradiction;
	const struct arch *arch = f->info.arch;

	return json_merged(json_merged(json_place(f, c->vaddr), json_rule(arch, &c->rule)),
			   json_pack("{s:s, s:b, s:s?}", "fault", fault_text(c).text, "repaired",
				     found->status == REPAIR_MADE, "repair",
				     found->status ? rule_format(arch, &found->rule).text : NULL));
}

static json_t *json_file(const struct audited_file *f, bool is_enough)
{
	json_t *gaps = json_array(), *unsupported = json_array(), *contradictions = json_array();

	vec_each (gap, &f->survey.gaps)
		json_array_append_new(gaps,
				      json_merged(json_place(f, gap->range.start),
						  json_pack("{s:I}", "bytes",
							    gap->range.end - gap->range.start)));
	vec_each (row, &f->survey.unsupported)
		json_array_append_new(unsupported,
				      json_merged(json_place(f, row->range.start),
						  json_pack("{s:I, s:s}", "bytes",
							    row->range.end - row->range.start,
							    "reason", reason_name(row->reason))));
	vec_each (found, &f->false_cfi)
		json_array_append_new(contradictions, json_false_cfi(f, found));
	return json_merged(json_pack("{s:o, s:s, s:I, s:o, s:o, s:o}", "path",
				     json_name(f->file.path), "status", is_enough ? "ok" : "failed",
				     "padding_bytes", f->survey.padding_bytes, "gaps", gaps,
				     "unsupported", unsupported, "contradictions", contradictions),
			   json_blob_info(&f->info, &f->details));
}

/* Prints a list's title, and returns how many of its items to show. */
static size_t print_title(const struct options *options, const char *title, size_t count)
{
	size_t shown = options->long_form ? count : MIN(count, SHOWN);

	if (shown < count)
		printf("  %s (%zu of %zu; --long shows all):\n", title, shown, count);
	else if (count)
		printf("  %s:\n", title);
	return shown;
}

static void print_file(const struct options *options, const struct audited_file *f)
{
	const struct survey *survey = &f->survey;

	print_line("%s: %s; without padding, %s covered", f->file.path,
		   coverage_text(&f->info, &f->details).text,
		   real_code_bytes(f) ? percent(f->info.covered_bytes, real_code_bytes(f)).text
				      : "all");
	for (size_t i = 0, n = print_title(options, "no rule", survey->gaps.len); i < n; i++) {
		struct range range = survey->gaps.at[i].range;

		print_line("    0x%" PRIx64 " %s: %" PRIu64 " bytes", range.start,
			   place_text(f, range.start).text, range.end - range.start);
	}
	for (size_t i = 0, n = print_title(options, "unsupported", survey->unsupported.len); i < n;
	     i++) {
		const struct code_range *row = &survey->unsupported.at[i];

		print_line("    0x%" PRIx64 " %s: %" PRIu64 " bytes, for reason %s",
			   row->range.start, place_text(f, row->range.start).text,
			   row->range.end - row->range.start, reason_name(row->reason));
	}
	for (size_t i = 0,
		    n = print_title(options, "the CFI contradicts the code", f->false_cfi.len);
	     i < n; i++) {
		const struct contradiction *c = &f->false_cfi.at[i].contradiction;

		print_line("    0x%" PRIx64 " %s: %s (%s); %s", c->vaddr,
			   place_text(f, c->vaddr).text, fault_text(c).text,
			   rule_format(f->info.arch, &c->rule).text,
			   repair_text(&f->false_cfi.at[i]));
	}
}

static void report_file(struct audit *audit, struct audited_file *f)
{
	const struct options *options = audit->options;
	bool is_enough = 100.0 * (double)f->info.covered_bytes >=
			 options->min_coverage * (double)real_code_bytes(f);

	audit->audited++;
	audit->contradictions += f->false_cfi.len;
	vec_each (found, &f->false_cfi)
		audit->repaired += found->status == REPAIR_MADE;
	audit->below_minimum += !is_enough;
	if (options->json)
		report_item(json_file(f, is_enough));
	else
		print_file(options, f);
	if (is_enough)
		return;
	error_set(&f->err, DELTAC_MISMATCH, 0,
		  "only %s of its code is covered, below the minimum of %g%%",
		  percent(f->info.covered_bytes, real_code_bytes(f)).text, options->min_coverage);
	print_error(f->file.path, &f->err);
}

static void finish(void *context, size_t index)
{
	struct audit *audit = context;
	const struct operand *operand = &audit->operands.at[index];
	scoped_free struct audited_file *f = audit->files[index];

	if (f && f->ok)
		report_file(audit, f);
	else
		audit->failed += !report_unusable(audit->options, operand, f ? &f->err : NULL,
						  &audit->skipped);
	if (f) {
		symbols_free(&f->symbols);
		survey_free(&f->survey);
		vec_free(&f->false_cfi);
		image_close(&f->image);
		file_close(&f->file);
	}
	if (audit->operands.len > 1)
		print_progress("%zu of %zu files", index + 1, audit->operands.len);
}

bool audit_files(const struct options *options, struct store *store)
{
	scoped(operands_free) operand_vec operands = { 0 };
	bool listed = expand_folders(options, &operands);
	scoped_free struct audited_file **files =
		calloc(operands.len + 1, sizeof(struct audited_file *));
	struct audit audit = { options, options->target, store, operands, files, .audited = 0 };

	if (!files)
		return print_no_memory();
	audit.target.compile.threads = 1;
	if (options->json)
		report_begin("files");
	parallel_run(&(struct parallel){ .count = operands.len,
					 .threads = options->target.compile.threads,
					 .context = &audit,
					 .work = work,
					 .finish = finish,
					 .window = WINDOW });
	skipped_print(&audit.skipped, options->long_form);
	skipped_free(&audit.skipped);
	if (options->json)
		report_end(json_pack("{s:I, s:I, s:I, s:I, s:I}", "audited", audit.audited,
				     "failed", audit.failed, "below_minimum", audit.below_minimum,
				     "contradictions", audit.contradictions, "repaired",
				     audit.repaired));
	else if (operands.len > 1)
		print_line(
			"%zu audited, %zu failed, %zu below the minimum; %zu contradiction%s, %zu repaired",
			audit.audited, audit.failed, audit.below_minimum, audit.contradictions,
			plural(audit.contradictions), audit.repaired);
	return listed && !audit.failed && !audit.below_minimum &&
	       !(options->strict && audit.contradictions);
}
