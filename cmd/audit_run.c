/* `deltac audit --run`: single-steps a command, and prints by function how its rules fared. */
#include "audit.h"
#include "audit_run/tracer.h"

#define DEFAULT_MAX_STEPS 20000000
#define TABLE_ROWS 20
#define SITES_SHOWN 3

static const char *const count_names[FINDING_COUNT] = { "right", "wrong", "no_rule", "unchecked" };

static const char *function_name(const struct function_findings *function)
{
	return function->symbol ? symbol_name(function->symbol) : "??";
}

static struct long_text fault_text(const struct site *site)
{
	static const char *const faults[] = {
		[IN_CFA] = "the CFA is wrong",
		[IN_RA] = "the return address is wrong",
		[IN_FP] = "the caller's frame pointer is wrong",
		[IN_KIND] = "the frame is of another kind",
	};
	struct long_text out;

	if (site->discrepancy == IN_CFA && site->cfa_error)
		snprintf(out.text, sizeof(out.text), "the CFA is %lld bytes too %s",
			 llabs(site->cfa_error), site->cfa_error < 0 ? "low" : "high");
	else
		snprintf(out.text, sizeof(out.text), "%s", faults[site->discrepancy]);
	return out;
}

static json_t *json_counts(const uint64_t *counts)
{
	json_t *object = json_object();

	for (size_t i = 0; i < FINDING_COUNT; i++)
		json_object_set_new(object, count_names[i], json_integer((json_int_t)counts[i]));
	return object;
}

static json_t *json_function(const struct function_findings *function)
{
	json_t *faults = json_array();

	for (const struct site *site = function->sites;
	     site < function->sites + function->site_count; site++)
		if (site->counts[WAS_WRONG])
			json_array_append_new(
				faults,
				json_merged(json_pack("{s:o, s:s, s:I}", "address",
						      json_address(site->vaddr), "fault",
						      fault_text(site).text, "times",
						      site->counts[WAS_WRONG]),
					    json_rule(site->object->image.arch, &site->rule)));
	return json_merged(json_pack("{s:o?, s:o?, s:o}", "function",
				     function->symbol ? json_name(function_name(function)) : NULL,
				     "path",
				     function->object ? json_name(function->object->path) : NULL,
				     "faults", faults),
			   json_counts(function->counts));
}

static void print_function(const struct options *options, const struct function_findings *function)
{
	const uint64_t *counts = function->counts;
	size_t shown = 0;

	print_line("%10" PRIu64 " %10" PRIu64 " %10" PRIu64 " %10" PRIu64 "  %s (%s)",
		   counts[WAS_RIGHT], counts[WAS_WRONG], counts[HAD_NO_RULE], counts[WAS_UNCHECKED],
		   function_name(function), function->object ? function->object->path : "no file");
	for (const struct site *site = function->sites;
	     site < function->sites + function->site_count; site++)
		if (site->counts[WAS_WRONG] && (options->long_form || shown++ < SITES_SHOWN))
			printf("%45s0x%" PRIx64 ": %s, from %s: %s\n", "", site->vaddr,
			       rule_format(site->object->image.arch, &site->rule).text,
			       source_name(site->rule.source), fault_text(site).text);
}

static void report(const struct options *options, const struct findings *findings,
		   const function_vec *functions, const uint64_t *totals, bool was_cut_short)
{
	if (options->json) {
		report_begin("functions");
		vec_each (function, functions)
			report_item(json_function(function));
		report_end(json_merged(
			json_counts(totals),
			json_pack("{s:I, s:I, s:I, s:I, s:I, s:b}", "steps", findings->steps,
				  "threads", findings->threads, "signals", findings->signals,
				  "long_jumps", findings->long_jumps, "stack_switches",
				  findings->stack_switches, "finished", !was_cut_short)));
		return;
	}
	printf("%10s %10s %10s %10s  %s\n", "RIGHT", "WRONG", "NO RULE", "UNCHECKED", "FUNCTION");
	vec_each (function, functions)
		if (options->long_form || function->counts[WAS_WRONG] ||
		    function - functions->at < TABLE_ROWS)
			print_function(options, function);
	printf("\n%" PRIu64 " instructions: %" PRIu64 " right, %" PRIu64 " wrong, %" PRIu64
	       " without a rule, %" PRIu64 " unchecked\n",
	       totals[WAS_RIGHT] + totals[WAS_WRONG] + totals[HAD_NO_RULE] + totals[WAS_UNCHECKED],
	       totals[WAS_RIGHT], totals[WAS_WRONG], totals[HAD_NO_RULE], totals[WAS_UNCHECKED]);
	printf("followed %" PRIu64 " thread%s, %" PRIu64 " signal%s, %" PRIu64
	       " non-local jump%s and %" PRIu64 " change%s of stack\n",
	       findings->threads, plural(findings->threads), findings->signals,
	       plural(findings->signals), findings->long_jumps, plural(findings->long_jumps),
	       findings->stack_switches, plural(findings->stack_switches));
	if (totals[WAS_UNCHECKED])
		puts("unchecked instructions ran during such a jump, or in a frame whose call was not seen");
}

static bool trace(const struct options *options, struct tracer *tracer, bool *was_cut_short,
		  struct deltac_error *err)
{
	uint64_t limit = options->max_steps ?: DEFAULT_MAX_STEPS;
	const struct findings *findings = &tracer->auditor.findings;

	catch_interruptions();
	while (tracer->threads.len && findings->steps < limit && !was_interrupted()) {
		if (!tracer_advance(tracer, err))
			return false;
		if (findings->steps % 16384 == 0)
			print_progress("%" PRIu64 " of at most %" PRIu64 " steps", findings->steps,
				       limit);
	}
	end_progress();
	*was_cut_short = tracer->threads.len;
	if (*was_cut_short)
		warn_about(print_warning, options->args[0], "stopped after %" PRIu64 " steps%s",
			   findings->steps,
			   was_interrupted() ? "" : ", the limit that --max-steps sets");
	warn_of_status(options->args[0], tracer->status);
	tracer_stop(tracer);
	return true;
}

bool audit_run(const struct options *options, struct objects *objects)
{
	scoped(tracer_close) struct tracer tracer;
	scoped_free function_vec functions = { 0 };
	uint64_t totals[FINDING_COUNT] = { 0 };
	struct deltac_error err;
	bool was_cut_short;

	if (!tracer_start(&tracer, objects, options->args, options->json, &err) ||
	    !trace(options, &tracer, &was_cut_short, &err) ||
	    !findings_by_function(&tracer.auditor.findings, objects, &functions, &err))
		return print_error(options->args[0], &err);
	vec_each (function, &functions)
		for (size_t i = 0; i < FINDING_COUNT; i++)
			totals[i] += function->counts[i];
	report(options, &tracer.auditor.findings, &functions, totals, was_cut_short);
	return !totals[WAS_WRONG];
}
