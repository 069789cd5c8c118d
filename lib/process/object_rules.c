/* Reads an object's blob, whole or lazily, for its rules and for the starts of its functions. */
#include "base/clock.h"
#include "deltas/starts.h"
#include "process/object_file.h"

static struct target_options options_for(const struct objects *objects, const struct object *object)
{
	struct target_options options = objects->target;

	options.save &= clock_ns(CLOCK_REALTIME) - timespec_ns(object->status.st_ctim) >=
			objects->min_saved_age_ns;
	return options;
}

static bool read_rules(struct objects *objects, struct object *object, bool is_lazy)
{
	const struct target_options options = options_for(objects, object);
	struct blob_view *view = &object->rules;

	for (int tries = 0; tries < READ_TRIES && object_begin_reading(objects, object); tries++) {
		bool ok;

		object_back_up(objects, object);
		view_free(view);
		ok = is_lazy ? target_open_view(objects->store, &object->file, &options, false,
						view, &object->err)
			     : target_open(objects->store, &object->file, &options, &view->blob,
					   &object->err);
		if (file_is_as_opened(&object->file))
			return ok;
		error_set(&object->err, DELTAC_MISMATCH, 0, "it changed while it was read");
	}
	return false;
}

/* A file that is written over again and again gets one warning. */
static bool repeats_warning(const struct objects *objects, const struct object *object)
{
	if (object->is_former)
		vec_each (other, &objects->list)
			if (*other != object && (*other)->is_former && (*other)->tried_rules &&
			    strcmp((*other)->path, object->path) == 0)
				return true;
	return false;
}

static void take_rules(struct objects *objects, struct object *object, bool is_lazy)
{
	object->tried_rules = true;
	if (read_rules(objects, object, is_lazy)) {
		object->identity = object->rules.blob.info.identity;
		object->has_identity = true;
		return;
	}
	view_free(&object->rules);
	/* JIT compilers map plain files and shared memory as code. */
	if (object->err.code != DELTAC_WRONG_TYPE && !repeats_warning(objects, object))
		warn_about(objects->target.compile.warn, object->path, "no rules: %s",
			   object->err.cause);
}

const struct blob *object_rules(struct objects *objects, struct object *object)
{
	if (!object->tried_rules || object->rules.parts.len)
		take_rules(objects, object, false);
	return object->rules.blob.info.arch ? &object->rules.blob : NULL;
}

const struct arch *object_rule_at(struct objects *objects, struct object *object, uint64_t vaddr,
				  struct deltac_rule *rule)
{
	if (!object->tried_rules)
		take_rules(objects, object, objects->decodes_lazily);
	*rule = view_lookup(&object->rules, vaddr);
	/* Reading a damaged blob whole gives the warning, and compiles the file again. */
	if (object->rules.has_failed && object_rules(objects, object))
		*rule = view_lookup(&object->rules, vaddr);
	return object->rules.blob.info.arch;
}

bool object_rule_is_ready(const struct object *object, uint64_t vaddr)
{
	return object->tried_rules && !object->rules.has_failed &&
	       view_is_ready(&object->rules, vaddr);
}

/* Names use inferred functions even where rules may not. Whatever fails, only names are poorer. */
static void read_starts(struct objects *objects, struct object *object, bool is_lazy)
{
	struct target_options options = options_for(objects, object);
	struct blob_view *view = &object->starts;
	struct deltac_error ignored;

	options.compile.no_infer = false;
	options.compile.warn = NULL;
	object->tried_starts = true;
	view_free(view);
	if (!(is_lazy ? target_open_view(objects->store, &object->file, &options, true, view,
					 &ignored)
		      : target_open(objects->store, &object->file, &options, &view->blob,
				    &ignored)) ||
	    !file_is_as_opened(&object->file))
		view_free(view);
}

static bool has_all_starts(const struct blob_view *view)
{
	return view->blob.has_starts && !view->has_failed &&
	       view->blob.info.sources & SOURCE_BIT(DELTAC_FROM_INFERENCE);
}

bool object_find_start(struct objects *objects, struct object *object, uint64_t vaddr,
		       uint64_t *start)
{
	if (has_all_starts(&object->rules) && view_find_start(&object->rules, vaddr, start))
		return true;
	/* The search may just have met damage. */
	if (has_all_starts(&object->rules))
		return false;
	if (!object->tried_starts)
		read_starts(objects, object, true);
	if (has_all_starts(&object->starts) && view_find_start(&object->starts, vaddr, start))
		return true;
	if (!object->starts.has_failed)
		return false;
	read_starts(objects, object, false);
	return has_all_starts(&object->starts) && view_find_start(&object->starts, vaddr, start);
}
