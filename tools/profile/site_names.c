/* Names a site by the kernel's symbols, its object's symbolizer, or what its runtime says. */
#include "profile/site_names.h"

#include "base/text.h"
#include "process/space.h"

void site_names_free(struct site_names *names)
{
	vec_free(&names->frames);
	string_pool_free(&names->texts);
	vec_free(&names->naming.frames);
	vec_free(&names->build_ids);
}

static const char *keep(struct site_names *names, const char *text)
{
	return text ? string_pool_keep(&names->texts, text) : NULL;
}

static bool find_build_id(struct site_names *names, struct object *object, const char **text)
{
	char hex[2 * LIMIT_BUILD_ID_BYTES + 1];

	while (names->build_ids.len <= object->number)
		if (!vec_push(&names->build_ids, NULL))
			return false;
	if (!names->build_ids.at[object->number]) {
		struct build_id id = object->is_usable && object_open(names->objects, object)
					     ? image_build_id(&object->image)
					     : object->identity.build_id;

		names->build_ids.at[object->number] = keep(names, text_hex(hex, id.bytes, id.size));
	}
	*text = names->build_ids.at[object->number];
	return true;
}

static bool add_in_file(struct site_names *names, struct object *object, struct profile_frame frame)
{
	frame.file = keep(names, object->path);
	if (!find_build_id(names, object, &frame.build_id))
		return false;
	if (!object->is_usable ||
	    !object_name(names->objects, object, frame.address, names->inlines, &names->naming)) {
		/* Nothing tells where its functions begin, so the whole file counts as one. */
		frame.function = string_pool_format(&names->texts, "[%.*s]",
						    (int)length_undeleted(basename(object->path)),
						    basename(object->path));
		return (!object->is_usable || object->is_lost) && vec_push(&names->frames, frame);
	}
	vec_each (found, &names->naming.frames) {
		frame.kind =
			found == vec_last(&names->naming.frames) ? FRAME_NATIVE : FRAME_INLINED;
		frame.function = keep(names, found->function);
		frame.system_name = keep(names, found->system_name);
		frame.source = keep(names, found->source);
		frame.line = found->line;
		frame.is_unnamed = frame.kind == FRAME_NATIVE && !names->naming.is_named;
		if (!vec_push(&names->frames, frame))
			return false;
	}
	return true;
}

static bool add_in_kernel(struct site_names *names, struct profile_frame frame)
{
	struct kernel_name name;

	frame.is_kernel = true;
	frame.function = frame.file = "[kernel]";
	if (frame.address == KERNEL_CUT_AT)
		frame.function = "[truncated]";
	else if (programs_name_in_kernel(names->programs, frame.address, &name))
		frame.function = keep(names, name.text);
	return vec_push(&names->frames, frame);
}

static bool add_in_script(struct site_names *names, struct profile_frame frame)
{
	struct source_frame found = sent_names_find(names->sent, frame.address);

	frame.kind = FRAME_INTERPRETED;
	frame.language = found.language;
	frame.language_name = found.language_name;
	frame.is_inlined = found.is_inlined;
	frame.address = 0;
	frame.function = keep(names, found.function);
	frame.file = frame.source = keep(names, found.source);
	frame.line = found.line;
	return vec_push(&names->frames, frame);
}

static bool add_in_jit(struct site_names *names, const struct site *site, const char *name,
		       struct profile_frame frame)
{
	frame.kind = FRAME_JIT;
	frame.address = site->jit_address;
	frame.function = keep(names, name);
	frame.file = "[jit]";
	frame.language_name =
		jits_at(names->jits, site->jit)->events.log.blocks.len ? ".NET" : NULL;
	return vec_push(&names->frames, frame);
}

bool site_names_add(struct site_names *names, const struct site *site, struct frame_run *run)
{
	const struct profile_frame frame = { .function = "[unknown]",
					     .file = "[unknown]",
					     .build_id = "",
					     .address = site->vaddr,
					     .is_guess = site->is_guess };
	const struct jit *jit = jits_at(names->jits, site->jit);
	const char *name = jit ? jit_find(jit, site->jit_address, site->jit_time_ns).name : NULL;
	bool ok;

	run->first = names->frames.len;
	if (site->object == IN_KERNEL)
		ok = add_in_kernel(names, frame);
	else if (site->object == IN_INTERPRETER)
		ok = add_in_script(names, frame);
	else if (name)
		ok = add_in_jit(names, site, name, frame);
	else if (site->object == IN_NO_FILE ||
		 object_is_anonymous(names->objects->list.at[site->object]))
		ok = vec_push(&names->frames, frame);
	else
		ok = add_in_file(names, names->objects->list.at[site->object], frame);
	run->count = names->frames.len - run->first;
	return ok;
}
